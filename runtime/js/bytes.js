// Bytes as text, by the engine's own code, which is many times faster than a loop.

const [encoder, decoder] = [new TextEncoder(), new TextDecoder("utf-8", { ignoreBOM: true })];

export const fromUtf8 = (text) => encoder.encode(text);
export const toUtf8 = (bytes) => (bytes.length ? decoder.decode(bytes) : "");
