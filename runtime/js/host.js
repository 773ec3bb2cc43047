// The host's functions, with errors as Node has them.

import * as files from "skillhost:runtime/files@0.1.0";
import * as network from "skillhost:runtime/network@0.1.0";
import * as process from "skillhost:runtime/process@0.1.0";

const MEANINGS = {
  EEXIST: "file already exists",
  EINVAL: "invalid argument",
  EIO: "i/o error",
  EISDIR: "illegal operation on a directory",
  ENAMETOOLONG: "name too long",
  ENOENT: "no such file or directory",
  ENOSPC: "no space left in the workspace",
  ENOTDIR: "not a directory",
  ENOTEMPTY: "directory not empty",
  ENOTSUP: "this sandbox has no links",
  EPIPE: "the output has passed its limit",
  EROFS: "read-only file system",
};

export function systemError(code, syscall, path) {
  const message = `${code}: ${MEANINGS[code]}, ${syscall}${path ? ` '${path}'` : ""}`;
  return Object.assign(new Error(message), { code, syscall, path });
}

function onPath(syscall, call) {
  return (path, ...rest) => {
    try {
      return call(path, ...rest);
    } catch (error) {
      throw error.payload ? systemError(error.payload, syscall, path) : error;
    }
  };
}

export const stat = onPath("stat", (path) => {
  const { isFolder, size, modified, id } = files.stat(path);
  return { isFolder, size: Number(size), modified: Number(modified), id: Number(id) };
});
export const read = onPath("open", (path, at = 0, count = 2 ** 32 - 1) => files.read(path, BigInt(at), count));
export const write = onPath("write", (path, bytes, at) => files.write(path, at === undefined ? at : BigInt(at), bytes));
export const resize = onPath("open", (path, size) => files.resize(path, BigInt(size)));
export const setModified = onPath("utime", (path, time) => files.setModified(path, BigInt(Math.floor(time))));
export const entries = onPath("scandir", (path) => files.entries(path));
export const createFolder = onPath("mkdir", (path) => files.createFolder(path));
export const remove = onPath("unlink", (path) => files.remove(path));
export const rename = onPath("rename", (path, to) => files.rename(path, to));
export const realPath = (path) => (stat(path), files.realPath(path));

export function find(path) {
  try {
    return stat(path);
  } catch {
    return undefined;
  }
}

export function replace(path, bytes) {
  resize(path, 0);
  write(path, bytes);
}

export function createFolders(path) {
  if (find(path)?.isFolder) return;
  createFolders(path.slice(0, path.lastIndexOf("/")) || "/");
  // Another name for the workspace is there once its parent is.
  if (!find(path)?.isFolder) createFolder(path);
}

export function removeTree(path) {
  if (stat(path).isFolder) entries(path).forEach((name) => removeTree(`${path}/${name}`));
  remove(path);
}

export function copyTree(from, to) {
  if (!stat(from).isFolder) return replace(to, read(from));
  const names = entries(from);
  createFolders(to);
  names.forEach((name) => copyTree(`${from}/${name}`, `${to}/${name}`));
}

export function spawn(interpreter, start, stdin) {
  try {
    return process.spawn(interpreter, JSON.stringify(start), stdin);
  } catch (error) {
    return { exitCode: 126, stdout: new Uint8Array(), stderr: new TextEncoder().encode(`${error.payload}\n`) };
  }
}

export function send(method, url, headers, body) {
  try {
    return network.send(method, url, headers, body);
  } catch (error) {
    throw Object.assign(new Error(error.payload), { code: "ECONNREFUSED" });
  }
}
