// Node's own modules, by name.

import path from "path-browserify";
import { childProcess } from "./child_process.js";
import { fileURLToPath, fs, promises } from "./fs.js";
import { fetch, httpModule } from "./http.js";
import { timers } from "./loop.js";
import { portable } from "./portable.js";
import { console, process } from "./process.js";
import { readline } from "./readline.js";

export const pathToFileURL = (file) => new URL(`file://${encodeURI(path.resolve(file)).replace(/[?#]/g, encodeURIComponent)}`);

const os = {
  EOL: "\n",
  devNull: "/dev/null",
  constants: { signals: {} },
  homedir: () => process.env.HOME,
  tmpdir: () => "/tmp",
  platform: () => process.platform,
  arch: () => process.arch,
  type: () => "Linux",
  release: () => "6.0.0",
  hostname: () => "localhost",
  endianness: () => "LE",
  cpus: () => [{ model: "WebAssembly" }],
  availableParallelism: () => 1,
  networkInterfaces: () => ({}),
  userInfo: () => ({ username: "user", homedir: process.env.HOME, uid: 1000, gid: 1000, shell: "/bin/bash" }),
};

/** Importing it works, so that a script which needs it only sometimes can start. */
function lacking(name, what) {
  const refuse = function () {
    throw new Error(`node:${name} cannot be used, as this sandbox has no ${what}`);
  };
  return new Proxy({}, { get: (_, member) => (typeof member === "string" && !/^(__|then$)/.test(member) ? refuse : undefined) });
}

const sleep = (delay, value) => new Promise((resolve) => timers.setTimeout(resolve, delay, value));

export const modules = {
  ...portable,
  child_process: childProcess,
  console,
  fs,
  "fs/promises": promises,
  http: httpModule("http"),
  https: httpModule("https"),
  os,
  process,
  readline,
  "readline/promises": readline,
  timers,
  "timers/promises": { setTimeout: sleep, setImmediate: (value) => sleep(0, value) },
  tty: { isatty: () => false },
  url: { ...portable.url, fileURLToPath, pathToFileURL },
  "node-fetch": Object.assign((...args) => fetch(...args), { Headers, Request, Response }),
  ...Object.fromEntries(["net", "tls", "dgram", "dns", "dns/promises", "http2"].map((it) => [it, lacking(it, "sockets")])),
  ...Object.fromEntries(["worker_threads", "cluster"].map((name) => [name, lacking(name, "threads")])),
};
