// Timers, which keep a program alive until the last has run.

const native = { setTimeout, clearTimeout };
const pending = new Set();
let wake = () => {};

export const loop = { onError: undefined };

export function guarded(callback, args) {
  try {
    const result = callback(...args);
    if (result instanceof Promise) result.catch(loop.onError);
  } catch (error) {
    loop.onError(error);
  }
}

class Timeout {
  #handle;
  isReferenced = true;

  constructor(repeats, callback, delay, args) {
    this.refresh = () => {
      this.close();
      pending.add(this);
      const fire = () => {
        pending.delete(this);
        if (repeats) this.refresh();
        guarded(callback, args);
        wake();
      };
      this.#handle = native.setTimeout(fire, Math.max(Number(delay) || 0, 0));
      return this;
    };
    this.refresh();
  }

  close() {
    if (pending.delete(this)) native.clearTimeout(this.#handle);
    wake();
  }

  ref() {
    return Object.assign(this, { isReferenced: true });
  }

  unref() {
    return Object.assign(this, { isReferenced: false });
  }

  hasRef() {
    return this.isReferenced;
  }
}

const clear = (timer) => timer?.close?.();

export const timers = {
  setTimeout: (callback, delay, ...args) => new Timeout(false, callback, delay, args),
  setInterval: (callback, delay, ...args) => new Timeout(true, callback, delay, args),
  setImmediate: (callback, ...args) => new Timeout(false, callback, 0, args),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

export const nextTick = (callback, ...args) => queueMicrotask(() => guarded(callback, args));

/** Resolves once nothing is left that could run. */
export async function drained() {
  for (;;) {
    await new Promise((resolve) => native.setTimeout(resolve, 0));
    if (![...pending].some((timer) => timer.isReferenced)) return pending.forEach(clear);
    await new Promise((resolve) => (wake = resolve));
  }
}
