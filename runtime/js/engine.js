// What the packages in the snapshot look for as they load.

globalThis.Intl = {};
globalThis.Atomics = {};

// The engine's own aborts outside an HTTP server.
const performance = { timeOrigin: 0, now: () => Date.now() - performance.timeOrigin };
Object.defineProperty(globalThis, "performance", { value: performance });
