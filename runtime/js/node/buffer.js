// `Buffer`, with the engine's own code for the common encodings.

import { Buffer } from "buffer";
import { fromUtf8, toUtf8 } from "../bytes.js";

const { from, byteLength } = Buffer;
const { toString } = Buffer.prototype;
const isUtf8 = (encoding) => !encoding || /^utf-?8$/i.test(encoding);

export const asBuffer = (bytes) => from(bytes.buffer, bytes.byteOffset, bytes.byteLength);

Buffer.from = (value, encoding, length) => {
  if (typeof value !== "string") return from(value, encoding, length);
  return isUtf8(encoding) ? asBuffer(fromUtf8(value)) : from(value, encoding === "base64url" ? "base64" : encoding);
};
Buffer.byteLength = (value, encoding) =>
  typeof value === "string" && isUtf8(encoding) ? fromUtf8(value).length : byteLength(value, encoding);
Buffer.prototype.toString = function (encoding, start, end) {
  const part = this.subarray(start, end);
  if (encoding === "base64") return part.toBase64();
  if (encoding === "base64url") return part.toBase64({ alphabet: encoding, omitPadding: true });
  if (encoding === "hex") return part.toHex();
  return isUtf8(encoding) ? toUtf8(part) : toString.call(part, encoding);
};

/** The bytes of a string, a typed array or an ArrayBuffer. */
export function bytesOf(data, encoding) {
  if (ArrayBuffer.isView(data)) return asBuffer(data);
  return Buffer.from(data, typeof data === "string" ? encoding : undefined);
}

export { Buffer };
