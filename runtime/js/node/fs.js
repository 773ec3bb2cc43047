// `fs` and `fs/promises`. Each operation is done at once, and the asynchronous forms only report later.

import { basename, dirname, resolve } from "path-browserify";
import { Readable, Writable } from "readable-stream";
import * as host from "../host.js";
import { asBuffer, bytesOf } from "./buffer.js";
import { timers } from "./loop.js";
import { process, takeInput } from "./process.js";

const open = new Map([0, 1, 2].map((fd) => [fd, { path: `/dev/${["stdin", "stdout", "stderr"][fd]}` }]));
const OUTPUTS = { "/dev/stdout": "stdout", "/dev/stderr": "stderr" };
let lastFd = 2;

export function fileURLToPath(url) {
  return decodeURIComponent(new URL(url).pathname);
}

function opened(fd) {
  if (!open.has(fd)) throw Object.assign(new Error("EBADF: bad file descriptor"), { code: "EBADF" });
  return open.get(fd);
}

function full(path) {
  if (typeof path === "number") return opened(path).path;
  return resolve(process.cwd(), path instanceof URL ? fileURLToPath(path) : path instanceof Uint8Array ? `${path}` : path);
}

const settings = (options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));
const never = () => false;
const kind = (isFolder) => ({
  isFile: () => !isFolder,
  isDirectory: () => isFolder,
  ...Object.fromEntries(["SymbolicLink", "FIFO", "Socket", "CharacterDevice", "BlockDevice"].map((it) => [`is${it}`, never])),
});

function stat(path, options) {
  if (options?.throwIfNoEntry === false && !host.find(full(path))) return undefined;
  const { isFolder, size, modified, id } = host.stat(full(path));
  const times = ["a", "m", "c", "birth"].flatMap((it) => [[`${it}time`, new Date(modified)], [`${it}timeMs`, modified]]);
  const mode = (isFolder ? 0o40000 : 0o100000) | 0o755;
  return { ...kind(isFolder), ...Object.fromEntries(times), size, mode, ino: id, dev: 1, nlink: 1, uid: 1000, gid: 1000 };
}

function readdir(path, { withFileTypes, recursive } = {}) {
  const list = (folder, prefix) =>
    host.entries(folder).flatMap((name) => {
      const isFolder = (withFileTypes || recursive) && host.stat(`${folder}/${name}`).isFolder;
      const entry = withFileTypes ? { ...kind(isFolder), name, parentPath: folder, path: folder } : prefix + name;
      return recursive && isFolder ? [entry, ...list(`${folder}/${name}`, `${prefix}${name}/`)] : [entry];
    });
  return list(full(path), "");
}

function openFile(typed, flags = "r") {
  const [path, text] = [full(typed), String(flags)];
  if (text.includes("x") && host.find(path)) throw host.systemError("EEXIST", "open", path);
  if (text.includes("w")) host.resize(path, 0);
  else if (text.includes("a")) host.write(path, new Uint8Array());
  else host.stat(path);
  open.set(++lastFd, { path, position: 0, appends: text.includes("a") });
  return lastFd;
}

function read(fd, buffer, offset = 0, length = buffer.byteLength - offset, position = null) {
  if (typeof offset === "object") return read(fd, buffer, offset.offset, offset.length, offset.position);
  const [file, moves] = [opened(fd), position === null || position < 0];
  const bytes = file.path === "/dev/stdin" ? takeInput(length) : host.read(file.path, moves ? file.position : position, length);
  bytesOf(buffer).set(bytes, offset);
  if (moves) file.position += bytes.length;
  return bytes.length;
}

function write(fd, data, ...rest) {
  const [offset, length, position] = typeof data === "string" ? [0, undefined, rest[0]] : rest;
  const bytes = bytesOf(data, rest[1]).subarray(offset ?? 0).subarray(0, length ?? undefined);
  const [file, moves] = [opened(fd), typeof position !== "number"];
  if (OUTPUTS[file.path]) process[OUTPUTS[file.path]].write(bytes);
  else host.write(file.path, bytes, file.appends ? undefined : moves ? file.position : position);
  if (moves) file.position += bytes.length;
  return bytes.length;
}

function writeFile(path, data, options, flag = "w") {
  const bytes = bytesOf(data, settings(options).encoding);
  const fd = typeof path === "number" ? path : openFile(path, settings(options).flag ?? flag);
  write(fd, bytes);
  if (fd !== path) open.delete(fd);
}

function remove(path, { recursive, force } = {}) {
  if (!force || host.find(full(path))) (recursive ? host.removeTree : host.remove)(full(path));
}

function refuseLink(_, path) {
  throw host.systemError("ENOTSUP", "link", path);
}

const exists = (path) => void host.stat(full(path));

const operations = {
  stat,
  lstat: stat,
  fstat: stat,
  readdir: (path, options) => readdir(path, settings(options)),
  open: openFile,
  close: (fd) => void open.delete(fd),
  read,
  write,
  writeFile: (path, data, options) => writeFile(path, data, options),
  appendFile: (path, data, options) => writeFile(path, data, options, "a"),
  readFile(path, options) {
    const bytes = full(path) === "/dev/stdin" ? takeInput() : asBuffer(host.read(full(path)));
    return settings(options).encoding ? bytes.toString(settings(options).encoding) : bytes;
  },
  mkdir: (path, options) => (options?.recursive ? host.createFolders : host.createFolder)(full(path)),
  mkdtemp(prefix) {
    const path = prefix + crypto.randomUUID().slice(0, 6);
    host.createFolder(full(path));
    return path;
  },
  rm: remove,
  rmdir: remove,
  unlink: (path) => remove(path),
  rename: (from, to) => host.rename(full(from), full(to)),
  copyFile: (from, to) => host.replace(full(to), host.read(full(from))),
  cp(from, to) {
    host.createFolders(dirname(full(to)));
    host.copyTree(full(from), full(to));
  },
  truncate: (path, size = 0) => host.resize(full(path), size),
  ftruncate: (fd, size = 0) => host.resize(full(fd), size),
  utimes: (path, _, time) => host.setModified(full(path), time instanceof Date ? time.getTime() : time * 1000),
  realpath: (path) => host.realPath(full(path)),
  readlink(path) {
    throw host.systemError("EINVAL", "readlink", basename(full(path)));
  },
  symlink: refuseLink,
  link: refuseLink,
  ...Object.fromEntries(["access", "chmod", "fchmod", "chown", "fsync"].map((name) => [name, exists])),
};

function createReadStream(path, options) {
  const { encoding, start = 0, end = Infinity } = settings(options);
  return new Readable({
    encoding,
    read() {
      this.push(operations.readFile(path).subarray(start, end + 1));
      this.push(null);
    },
  });
}

function createWriteStream(path, options) {
  const fd = openFile(path, settings(options).flags ?? "w");
  const stream = new Writable({ write: (bytes, _, done) => (write(fd, bytes), done()) });
  return Object.assign(stream, { path, close: (done) => stream.end(done) });
}

const mapped = (wrap, suffix = "") =>
  Object.fromEntries(Object.entries(operations).map(([name, operation]) => [name + suffix, wrap(operation)]));

const withCallback = (operation) => (...args) => {
  const callback = typeof args.at(-1) === "function" ? args.pop() : () => {};
  try {
    timers.setImmediate(callback, null, operation(...args));
  } catch (error) {
    timers.setImmediate(callback, error);
  }
};

const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4 };

export const promises = {
  ...mapped((operation) => async (...args) => operation(...args)),
  constants,
  async open(path, flags) {
    const fd = openFile(path, flags);
    const methods = ["close", "stat", "readFile", "writeFile", "appendFile", "truncate"];
    return {
      fd,
      ...Object.fromEntries(methods.map((name) => [name, (...args) => promises[name](fd, ...args)])),
      sync: async () => {},
      read: async (buffer, ...rest) => ({ buffer, bytesRead: read(fd, buffer, ...rest) }),
      write: async (buffer, ...rest) => ({ buffer, bytesWritten: write(fd, buffer, ...rest) }),
    };
  },
};

export const fs = {
  ...mapped(withCallback),
  ...mapped((operation) => operation, "Sync"),
  ...constants,
  constants,
  promises,
  createReadStream,
  createWriteStream,
  existsSync: (path) => Boolean(path) && host.find(full(path)) !== undefined,
};
