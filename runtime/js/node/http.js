// `fetch`, `http` and `https`, sending through the host.

import { Readable, Writable } from "readable-stream";
import * as host from "../host.js";
import { Buffer, asBuffer } from "./buffer.js";
import { timers } from "./loop.js";

const MAX_REDIRECTS = 5;
const STATUS_CODES = {
  200: "OK",
  201: "Created",
  204: "No Content",
  400: "Bad Request",
  401: "Unauthorized",
  403: "Forbidden",
  404: "Not Found",
  429: "Too Many Requests",
  500: "Internal Server Error",
};

function follow(request, { status, headers }) {
  const location = headers.find(([name]) => name === "location")?.[1];
  if (!location || ![301, 302, 303, 307, 308].includes(status)) return undefined;
  const next = { ...request, url: new URL(location, request.url).href };
  if (new URL(next.url).origin !== new URL(request.url).origin) {
    next.headers = next.headers.filter(([name]) => name !== "authorization" && name !== "cookie");
  }
  const becomesGet = status === 303 ? request.method !== "HEAD" : status < 303 && request.method === "POST";
  return becomesGet ? { ...next, method: "GET", body: new Uint8Array() } : next;
}

export async function fetch(input, { signal, redirect = "follow", ...options } = {}) {
  signal?.throwIfAborted();
  const given = new Request(input instanceof URL ? input.href : input, options);
  const headers = [...given.headers];
  let request = { method: given.method, url: given.url, headers, body: new Uint8Array(await given.arrayBuffer()) };
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    let answer;
    try {
      answer = host.send(request.method, request.url, request.headers, request.body);
    } catch (cause) {
      throw new TypeError(`fetch failed: ${cause.message}`, { cause });
    }
    const next = redirect !== "manual" && follow(request, answer);
    if (next && redirect === "error") break;
    if (!next) {
      const { status, headers, body } = answer;
      const response = new Response(body.length ? body : null, { status, headers, statusText: STATUS_CODES[status] });
      return Object.defineProperties(response, { url: { value: request.url }, redirected: { value: redirects > 0 } });
    }
    request = next;
  }
  throw new TypeError("fetch failed: the server redirected too often");
}

class ClientRequest extends Writable {
  #parts = [];
  #headers = new Map();

  constructor(method, url, headers) {
    super({ autoDestroy: false });
    Object.assign(this, { method, url });
    Object.entries(headers).forEach(([name, value]) => this.setHeader(name, value));
  }

  setHeader(name, value) {
    this.#headers.set(name.toLowerCase(), String(value));
    return this;
  }

  getHeader(name) {
    return this.#headers.get(name.toLowerCase());
  }

  /** The call's deadline bounds the request. */
  setTimeout() {
    return this;
  }

  abort() {
    this.destroy();
  }

  _write(bytes, _, done) {
    this.#parts.push(bytes);
    done();
  }

  _final(done) {
    done();
    timers.setImmediate(() => this.destroyed || this.#send());
  }

  #send() {
    let answer;
    try {
      answer = host.send(this.method, this.url, [...this.#headers], Buffer.concat(this.#parts));
    } catch (error) {
      return this.emit("error", error);
    }
    const { status, headers, body } = answer;
    const cookies = headers.filter(([name]) => name === "set-cookie").map(([, value]) => value);
    const response = Object.assign(Readable.from([asBuffer(body)], { objectMode: false }), {
      statusCode: status,
      statusMessage: STATUS_CODES[status] ?? "",
      headers: { ...Object.fromEntries(headers), ...(cookies.length && { "set-cookie": cookies }) },
      complete: true,
    });
    this.emit("response", response);
  }
}

export function httpModule(scheme) {
  function request(...args) {
    const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
    const base = typeof args[0] === "string" || args[0] instanceof URL ? new URL(args.shift()) : undefined;
    const { method = "GET", headers = {}, hostname, host: name, port, path, auth } = args[0] ?? {};
    const url = base ?? new URL(`${scheme}://${hostname ?? name ?? "localhost"}`);
    if (port) url.port = port;
    const sent = new ClientRequest(method.toUpperCase(), url.origin + (path ?? url.pathname + url.search), headers);
    if (auth) sent.setHeader("authorization", `Basic ${btoa(auth)}`);
    return callback ? sent.once("response", callback) : sent;
  }
  return {
    request,
    get: (...args) => request(...args).end(),
    Agent: class {},
    globalAgent: {},
    STATUS_CODES,
    createServer() {
      throw new Error("there are no sockets in this sandbox, so no server can listen");
    },
  };
}
