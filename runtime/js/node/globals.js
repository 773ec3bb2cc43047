// The `process` that the packages in the snapshot see. They load before the real one, which is made from them.

import { nextTick } from "./loop.js";

const early = { env: {}, versions: {}, version: "", nextTick };

export const process = new Proxy(early, { get: (_, name) => (globalThis.process ?? early)[name] });
