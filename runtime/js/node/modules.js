// Node's own modules, by name.

import { parseArgs } from "@pkgjs/parseargs";
import assert from "assert";
import buffer from "buffer";
import events from "events";
import * as fflate from "fflate";
import { format, formatWithOptions, inspect, stripVTControlCharacters } from "node-inspect-extracted";
import path from "path-browserify";
import querystring from "querystring-es3";
import stream from "readable-stream";
import stringDecoder from "string_decoder";
import util from "util";
import { asBuffer, bytesOf } from "./buffer.js";
import { childProcess } from "./child_process.js";
import { cryptoModule } from "./crypto.js";
import { fileURLToPath, fs, promises } from "./fs.js";
import { fetch, httpModule } from "./http.js";
import { timers } from "./loop.js";
import { console, process } from "./process.js";
import { readline } from "./readline.js";

export const pathToFileURL = (file) => new URL(`file://${encodeURI(path.resolve(file)).replace(/[?#]/g, encodeURIComponent)}`);

function parseUrl(text, parsesQuery) {
  const { href, protocol, host, hostname, port, pathname, search, hash } = new URL(text);
  const query = parsesQuery ? querystring.parse(search.slice(1)) : search.slice(1);
  return { href, protocol, host, hostname, port: port || null, pathname, search, hash, query, path: pathname + search };
}

const codecs = {
  gzip: fflate.gzipSync,
  gunzip: fflate.gunzipSync,
  deflate: fflate.zlibSync,
  inflate: fflate.unzlibSync,
  deflateRaw: fflate.deflateSync,
  inflateRaw: fflate.inflateSync,
};
const zlib = { constants: {} };
for (const [name, codec] of Object.entries(codecs)) {
  zlib[`${name}Sync`] = (data) => asBuffer(codec(bytesOf(data)));
  zlib[name] = (data, ...rest) => util.callbackify(async () => zlib[`${name}Sync`](data))(rest.at(-1));
}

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

function promisify(original) {
  return original[Symbol.for("nodejs.util.promisify.custom")] ?? util.promisify(original);
}

function isDeepStrictEqual(a, b) {
  try {
    return !assert.deepStrictEqual(a, b);
  } catch {
    return false;
  }
}

/** Importing it works, so that a script which needs it only sometimes can start. */
function lacking(name, what) {
  const refuse = function () {
    throw new Error(`node:${name} cannot be used, as this sandbox has no ${what}`);
  };
  return new Proxy({}, { get: (_, member) => (typeof member === "string" && !/^(__|then$)/.test(member) ? refuse : undefined) });
}

const sleep = (delay, value) => new Promise((resolve) => timers.setTimeout(resolve, delay, value));
const formatting = { format, formatWithOptions, inspect, stripVTControlCharacters, styleText: (_, text) => text };

export const modules = {
  assert,
  "assert/strict": assert.strict,
  buffer: { ...buffer, Blob, File, atob, btoa },
  child_process: childProcess,
  console,
  crypto: cryptoModule,
  events,
  fs,
  "fs/promises": promises,
  http: httpModule("http"),
  https: httpModule("https"),
  os,
  path: Object.assign(path, { posix: path }),
  "path/posix": path,
  perf_hooks: { performance },
  process,
  querystring,
  readline,
  "readline/promises": readline,
  stream,
  "stream/promises": stream.promises,
  "stream/web": { ReadableStream, WritableStream, TransformStream },
  string_decoder: stringDecoder,
  timers,
  "timers/promises": { setTimeout: sleep, setImmediate: (value) => sleep(0, value) },
  tty: { isatty: () => false },
  url: { URL, URLSearchParams, fileURLToPath, pathToFileURL, parse: parseUrl, format: (url) => url.href ?? url },
  util: { ...util, ...formatting, parseArgs, promisify, isDeepStrictEqual, TextEncoder, TextDecoder },
  zlib,
  "node-fetch": Object.assign((...args) => fetch(...args), { Headers, Request, Response }),
  ...Object.fromEntries(["net", "tls", "dgram", "dns", "dns/promises", "http2"].map((it) => [it, lacking(it, "sockets")])),
  ...Object.fromEntries(["worker_threads", "cluster"].map((name) => [name, lacking(name, "threads")])),
};
