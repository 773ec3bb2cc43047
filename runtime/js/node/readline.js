// `readline`, for input that is not a terminal.

import EventEmitter from "events";
import { PassThrough } from "readable-stream";
import { nextTick } from "./loop.js";

class Interface extends EventEmitter {
  #answers = [];
  #isClosed = false;

  constructor(input, output) {
    super();
    this.output = output;
    let rest = "";
    input.setEncoding("utf8");
    input.on("data", async (part) => {
      const lines = (rest + part).split(/\r?\n/);
      rest = lines.pop();
      lines.forEach((line) => this.#deliver(line));
    });
    input.on("end", () => {
      if (rest) this.#deliver(rest);
      this.close();
    });
    input.on("error", (error) => this.emit("error", error));
  }

  #deliver(line) {
    if (this.#answers.length) this.#answers.shift()(line);
    else if (!this.#isClosed) this.emit("line", line);
  }

  question(prompt, callback) {
    this.output?.write(prompt);
    return new Promise((resolve) => this.#answers.push(callback ?? resolve));
  }

  close() {
    if (!this.#isClosed) nextTick(() => this.emit("close"));
    this.#isClosed = true;
  }

  prompt() {}

  setPrompt() {}

  [Symbol.asyncIterator]() {
    const lines = new PassThrough({ objectMode: true });
    this.on("line", (line) => lines.write(line)).on("close", () => lines.end());
    return lines[Symbol.asyncIterator]();
  }
}

export const readline = {
  createInterface: (options, output) => new Interface(options.input ?? options, options.output ?? output),
  clearLine() {},
  cursorTo() {},
};
