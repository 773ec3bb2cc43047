// Those of Node's modules that need no files, processes or network.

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
import { cryptoModule } from "./crypto.js";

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

const formatting = { format, formatWithOptions, inspect, stripVTControlCharacters, styleText: (_, text) => text };

export const portable = {
  assert,
  "assert/strict": assert.strict,
  buffer: { ...buffer, Blob, File, atob, btoa },
  crypto: cryptoModule,
  events,
  path: Object.assign(path, { posix: path }),
  "path/posix": path,
  perf_hooks: { performance },
  querystring,
  stream,
  "stream/promises": stream.promises,
  "stream/web": { ReadableStream, WritableStream, TransformStream },
  string_decoder: stringDecoder,
  url: { URL, URLSearchParams, parse: parseUrl, format: (url) => url.href ?? url },
  util: { ...util, ...formatting, parseArgs, promisify, isDeepStrictEqual, TextEncoder, TextDecoder },
  zlib,
};
