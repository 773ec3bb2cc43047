// `process` and `console`.

import EventEmitter from "events";
import { format, inspect } from "node-inspect-extracted";
import { resolve } from "path-browserify";
import { Readable, Writable } from "readable-stream";
import { exit, readStdin, writeStderr, writeStdout } from "skillhost:runtime/process@0.1.0";
import * as host from "../host.js";
import { asBuffer, bytesOf } from "./buffer.js";
import { nextTick } from "./loop.js";

let [input, inputStream, cwd] = [undefined, undefined, "/"];

/** Takes up to `count` bytes of the standard input. */
export function takeInput(count = Infinity) {
  input ??= asBuffer(readStdin());
  const taken = input.subarray(0, count);
  input = input.subarray(taken.length);
  return taken;
}

/** Writes are never queued, so none is lost at `process.exit`. */
function output(fd, send) {
  return Object.assign(new Writable(), {
    fd,
    write(data, ...rest) {
      if (!send(bytesOf(data, rest.find((it) => typeof it === "string")))) throw host.systemError("EPIPE", "write");
      rest.filter((it) => typeof it === "function").forEach((callback) => nextTick(callback));
      return true;
    },
  });
}

const nanoseconds = () => BigInt(Math.round(performance.now() * 1e6));

function hrtime([seconds, nanos] = [0, 0]) {
  const elapsed = Number(nanoseconds()) - seconds * 1e9 - nanos;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}

export const process = Object.assign(new EventEmitter(), {
  version: "v22.18.0",
  versions: { node: "22.18.0" },
  release: { name: "node" },
  platform: "linux",
  arch: "wasm32",
  pid: 2,
  ppid: 1,
  execPath: "/usr/bin/node",
  execArgv: [],
  env: {},
  stdout: output(1, (bytes) => writeStdout(bytes)),
  stderr: output(2, (bytes) => writeStderr(bytes)),
  nextTick,
  hrtime: Object.assign(hrtime, { bigint: nanoseconds }),
  uptime: () => performance.now() / 1000,
  memoryUsage: () => ({ rss: 0, heapTotal: 0, heapUsed: 0, external: 0 }),
  getuid: () => 1000,
  umask: () => 0o022,
  emitWarning: (warning) => console.error(`Warning: ${warning}`),
  cwd: () => cwd,
  chdir(folder) {
    const path = resolve(cwd, folder);
    if (!host.stat(path).isFolder) throw host.systemError("ENOTDIR", "chdir", path);
    cwd = path;
  },
  exit(code = process.exitCode) {
    exit(announceExit(code));
  },
});
Object.defineProperty(process, Symbol.toStringTag, { value: "process" });
Object.defineProperty(process, "stdin", {
  get: () => (inputStream ??= Object.assign(Readable.from([takeInput()], { objectMode: false }), { fd: 0 })),
});

/** Calls the listeners for `exit` once, and returns the code that they leave. */
export function announceExit(code) {
  process.exitCode = code;
  const listeners = process.listeners("exit");
  process.removeAllListeners("exit");
  listeners.forEach((listener) => listener(code ?? 0));
  return Number(process.exitCode ?? 0) & 0xff;
}

let indent = "";
const printer = (stream) => (...args) => {
  const text = args.length === 1 && typeof args[0] === "string" ? args[0] : format(...args);
  process[stream].write(`${indent ? text.replace(/^/gm, indent) : text}\n`);
};
const [log, error, started] = [printer("stdout"), printer("stderr"), new Map()];

export const console = {
  log,
  info: log,
  debug: log,
  table: log,
  error,
  warn: error,
  trace: error,
  clear() {},
  dir: (value, options) => log(inspect(value, options)),
  assert: (holds, ...rest) => holds || error("Assertion failed", ...rest),
  time: (label = "default") => void started.set(label, performance.now()),
  timeEnd: (label = "default") => log(`${label}: ${(performance.now() - started.get(label)).toFixed(3)}ms`),
  group(...label) {
    if (label.length) log(...label);
    indent += "  ";
  },
  groupEnd() {
    indent = indent.slice(2);
  },
};
