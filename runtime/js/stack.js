// V8's stack starts with the message, and programs print it in the message's place.

/** `locate` takes a frame's `FILE:LINE:COLUMN`, and gives what to show for it, or nothing to leave the frame out. */
export function formatStacks(locate) {
  const stack = Object.getOwnPropertyDescriptor(Error.prototype, "stack");
  Object.defineProperty(Error.prototype, "stack", {
    ...stack,
    get() {
      const frames = stack.get.call(this).split("\n").map((frame) => frame.split(/@(.*)/));
      const lines = frames.flatMap(([name, raw]) => {
        const place = raw && locate(raw);
        return place ? [`    at ${name || "<anonymous>"} (${place})`] : [];
      });
      return [Error.prototype.toString.call(this), ...lines].join("\n");
    },
  });
}
