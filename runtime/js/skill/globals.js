// The globals that packages expect, and those that must leave no trace in the snapshot while a skill loads.

import { Buffer } from "../node/buffer.js";
import { installRegExp } from "../unicode.js";

/** `printed` is the log until the skill has loaded. An open stream could not be part of a snapshot. */
export const loading = { printed: [] };

for (const name of ["log", "info", "debug", "warn", "error", "trace"]) {
  const print = console[name];
  console[name] = (...parts) => (loading.printed ? void loading.printed.push(parts.map(String).join(" ")) : print(...parts));
}

for (const name of ["setTimeout", "setInterval", "fetch"]) {
  const native = globalThis[name];
  globalThis[name] = (...args) => {
    if (loading.printed) throw new Error(`${name} can be used only inside a call, and not while the skill loads`);
    return native(...args);
  };
}

// The engine seeds its own generator at an instance's first call, which is the one that loads.
const pool = new Uint32Array(256);
let left = 0;
Math.random = () => {
  if (!left || loading.printed) left = crypto.getRandomValues(pool).length;
  const [high, low] = [pool[--left] >>> 5, pool[--left] >>> 6];
  if (loading.printed) left = 0;
  return (high * 2 ** 26 + low) / 2 ** 53;
};

installRegExp();
Object.assign(globalThis, {
  global: globalThis,
  Buffer,
  process: { env: {}, versions: {}, version: "", cwd: () => "/", nextTick: (run, ...args) => queueMicrotask(() => run(...args)) },
  setImmediate: (run, ...args) => setTimeout(run, 0, ...args),
  clearImmediate: clearTimeout,
});
