// The `node`, `bun` and `tsx` commands: their options, their globals, and how a program ends.

import { dirname, resolve } from "path-browserify";
import { finish } from "skillhost:runtime/process@0.1.0";
import * as host from "../host.js";
import { installRegExp } from "../unicode.js";
import { Buffer } from "./buffer.js";
import { fs, promises } from "./fs.js";
import { fetch } from "./http.js";
import { findFile, requireHere, runMain } from "./loader.js";
import { drained, loop, timers } from "./loop.js";
import { modules } from "./modules.js";
import { announceExit, console, process } from "./process.js";

function bunFile(path) {
  const text = () => promises.readFile(path, "utf8");
  return {
    text,
    json: async () => JSON.parse(await text()),
    arrayBuffer: async () => new Uint8Array(await promises.readFile(path)).buffer,
    exists: async () => fs.existsSync(path),
  };
}

async function bunWrite(path, data) {
  host.createFolders(dirname(resolve(path)));
  fs.writeFileSync(path, data.arrayBuffer ? await data.arrayBuffer() : data);
}

function setGlobals(program) {
  Object.assign(globalThis, timers, { global: globalThis, process, console, Buffer, fetch });
  installRegExp();
  // Packages take these for signs of a browser.
  delete globalThis.self;
  delete globalThis.location;
  if (program !== "bun") return;
  const sleep = modules["timers/promises"].setTimeout;
  globalThis.Bun = { argv: process.argv, env: process.env, file: bunFile, write: bunWrite, stdin: bunFile(0), sleep };
}

function fail(error) {
  if (process.emit("uncaughtException", error)) return;
  console.error(error instanceof Error ? error : `Uncaught ${modules.util.inspect(error)}`);
  process.exit(1);
}

const loadEnvFile = (path) => requireHere("dotenv").config({ path, quiet: true });

function runText(program, source, args) {
  process.argv.push(...args.filter((arg, n) => n || arg !== "--"));
  for (const name of ["fs", "path", "os", "util", "child_process"]) globalThis[name] = modules[name];
  return runMain(program === "node" ? "[eval]" : "[eval].ts", source);
}

function start(program, args) {
  if (program === "bun" && args[0] === "run") args.shift();
  while (args[0]?.startsWith("-") && args[0] !== "-") {
    const [option, attached] = args.shift().split(/=(.*)/s);
    const value = () => attached ?? args.shift();
    if (["-v", "--version"].includes(option)) return console.log(program === "bun" ? "1.2.0" : process.version);
    if (["-e", "--eval"].includes(option)) return runText(program, value(), args);
    if (["-p", "--print", "-pe"].includes(option)) return runText(program, `console.log(eval(${JSON.stringify(value())}))`, args);
    if (["-r", "--require", "--import", "--loader"].includes(option)) [value()].filter((it) => !/^ts/.test(it)).forEach(requireHere);
    if (option.startsWith("--env-file")) loadEnvFile(value());
  }
  if (!args.length || args[0] === "-") return runText(program, fs.readFileSync(0, "utf8"), args);
  const found = findFile(resolve(args[0]));
  if (!found) throw new Error(`Cannot find module '${resolve(args[0])}'`);
  process.argv.push(host.realPath(found), ...args.slice(1));
  return runMain(process.argv[1]);
}

export async function runNode({ args: [program, ...args], env, cwd }) {
  Object.assign(process.env, env);
  process.argv = [`/usr/bin/${program}`];
  process.chdir(cwd);
  setGlobals(program);
  loop.onError = fail;
  (async () => start(program, args))().catch(fail);
  await drained();
  finish(announceExit(process.exitCode));
  // The engine aborts when it has nothing to run and this has not returned.
  await new Promise(() => {});
}
