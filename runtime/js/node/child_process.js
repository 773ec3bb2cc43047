// `child_process`, by way of the shell. A child runs to its end while its parent waits.

import EventEmitter from "events";
import { resolve } from "path-browserify";
import { PassThrough, Writable } from "readable-stream";
import * as host from "../host.js";
import { Buffer, asBuffer, bytesOf } from "./buffer.js";
import { timers } from "./loop.js";
import { process, takeInput } from "./process.js";

const quote = (word) => `'${String(word).replaceAll("'", "'\\''")}'`;
const modeOf = ({ stdio }, fd) => (Array.isArray(stdio) ? stdio[fd] : stdio) ?? "pipe";
const isInherited = (mode) => mode !== "pipe" && mode !== "ignore";

/** The arguments of any of the functions, each of which may be left out. */
function read(rest) {
  const options = rest.find((it) => it && typeof it === "object" && !Array.isArray(it)) ?? {};
  return { args: rest.find(Array.isArray) ?? [], options, callback: rest.find((it) => typeof it === "function") };
}

function missing(program, options) {
  const path = program.includes("/") ? resolve(process.cwd(), options.cwd ?? ".", program) : `/usr/bin/${program}`;
  if (options.shell || host.find(path)) return undefined;
  const message = `spawn ${program} ENOENT: there is no such program in this sandbox, and none can be installed`;
  return Object.assign(new Error(message), { code: "ENOENT", path: program });
}

function spawnSync(program, ...rest) {
  const { args, options } = read(rest);
  const error = missing(program, options);
  if (error) return { error, status: null, signal: null, stdout: null, stderr: null };
  const line = (options.shell ? [program, ...args] : [program, ...args].map(quote)).join(" ");
  const variables = Object.entries(options.env ?? process.env).filter(([, value]) => value !== undefined);
  const env = Object.fromEntries(variables.map(([name, value]) => [name, String(value)]));
  const stdin = isInherited(modeOf(options, 0)) ? takeInput() : bytesOf(options.input ?? "");
  const ended = host.spawn("shell", { args: [line], env, cwd: resolve(process.cwd(), options.cwd ?? ".") }, stdin);
  const [stdout, stderr] = ["stdout", "stderr"].map((name, n) => {
    const [mode, bytes] = [modeOf(options, n + 1), asBuffer(ended[name])];
    if (isInherited(mode)) process[name].write(bytes);
    if (mode !== "pipe") return null;
    return options.encoding && options.encoding !== "buffer" ? bytes.toString(options.encoding) : bytes;
  });
  return { status: ended.exitCode, signal: null, pid: 3, stdout, stderr, output: [null, stdout, stderr] };
}

const failure = (program, result) =>
  Object.assign(new Error(`Command failed: ${program}\n${result.stderr ?? ""}`), { ...result, code: result.status });

function execFileSync(program, ...rest) {
  const result = spawnSync(program, ...rest);
  if (result.error) throw result.error;
  if (!read(rest).options.stdio) process.stderr.write(result.stderr);
  if (result.status) throw failure(program, result);
  return result.stdout;
}

/** The child starts on the next turn, with what has been written to it by then. */
function spawn(program, ...rest) {
  const [{ args, options }, written] = [read(rest), []];
  const [stdout, stderr] = [1, 2].map((fd) => (modeOf(options, fd) === "pipe" ? new PassThrough() : null));
  const stdin = new Writable({ write: (bytes, _, done) => (written.push(bytes), done()) });
  const child = Object.assign(new EventEmitter(), { stdin, stdout, stderr, pid: 3, exitCode: null });
  timers.setImmediate(() => {
    const result = spawnSync(program, args, { ...options, encoding: undefined, input: Buffer.concat(written) });
    if (result.error) return child.emit("error", result.error);
    stdout?.end(result.stdout);
    stderr?.end(result.stderr);
    child.exitCode = result.status;
    timers.setImmediate(() => ["exit", "close"].forEach((event) => child.emit(event, result.status, null)));
  });
  return Object.assign(child, { kill: () => false, ref() {}, unref() {} });
}

function execFile(program, ...rest) {
  const { args, options, callback = () => {} } = read(rest);
  const [child, text] = [spawn(program, args, { ...options, stdio: "pipe" }), { stdout: "", stderr: "" }];
  for (const name in text) child[name].setEncoding("utf8").on("data", (part) => (text[name] += part));
  child.on("error", (error) => callback(error, "", ""));
  return child.on("close", (status) => callback(status ? failure(program, { status, ...text }) : null, text.stdout, text.stderr));
}

const exec = (line, ...rest) => execFile(line, { ...read(rest).options, shell: true }, read(rest).callback);

for (const start of [exec, execFile]) {
  start[Symbol.for("nodejs.util.promisify.custom")] = (...args) =>
    new Promise((resolve, reject) => start(...args, (error, stdout, stderr) => (error ? reject(error) : resolve({ stdout, stderr }))));
}

export const childProcess = {
  spawn,
  spawnSync,
  exec,
  execFile,
  execFileSync,
  execSync: (line, options) => execFileSync(line, { ...options, shell: true }),
};
