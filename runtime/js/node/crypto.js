// The hashes and random numbers of `crypto`.

import { hmac } from "@noble/hashes/hmac.js";
import { md5, sha1 } from "@noble/hashes/legacy.js";
import { pbkdf2 } from "@noble/hashes/pbkdf2.js";
import { sha224, sha256, sha384, sha512 } from "@noble/hashes/sha2.js";
import { Buffer, asBuffer, bytesOf } from "./buffer.js";

const HASHES = { md5, sha1, sha224, sha256, sha384, sha512 };

function hashNamed(name) {
  const hash = HASHES[name.toLowerCase().replace("-", "")];
  if (!hash) throw new Error(`${name} is not in this sandbox, which has ${Object.keys(HASHES).join(", ")}`);
  return hash;
}

function digester(state) {
  return {
    update(data, encoding) {
      state.update(bytesOf(data, encoding));
      return this;
    },
    digest: (encoding) => (encoding ? asBuffer(state.digest()).toString(encoding) : asBuffer(state.digest())),
  };
}

function randomBytes(size) {
  const bytes = Buffer.alloc(size);
  for (let at = 0; at < size; at += 65536) crypto.getRandomValues(bytes.subarray(at, at + 65536));
  return bytes;
}

export const cryptoModule = {
  webcrypto: crypto,
  subtle: crypto.subtle,
  randomBytes,
  randomUUID: () => crypto.randomUUID(),
  getRandomValues: (array) => crypto.getRandomValues(array),
  randomInt(...bounds) {
    const [low, high] = [0, ...bounds].slice(-2);
    return low + Number(randomBytes(8).readBigUInt64BE() % BigInt(high - low));
  },
  getHashes: () => Object.keys(HASHES),
  createHash: (name) => digester(hashNamed(name).create()),
  createHmac: (name, key) => digester(hmac.create(hashNamed(name), bytesOf(key))),
  pbkdf2Sync: (password, salt, c, dkLen, name) =>
    asBuffer(pbkdf2(hashNamed(name), bytesOf(password), bytesOf(salt), { c, dkLen })),
  timingSafeEqual: (a, b) => bytesOf(a).equals(bytesOf(b)),
};
