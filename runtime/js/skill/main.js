// The interpreter inside a JavaScript skill's component. `load` evaluates the skill's bundle, whose SDK then answers the calls.

import "../engine.js";
import "../language.js";
import { toUtf8 } from "../bytes.js";
import { intlData } from "../intl.js";
import { portable } from "../node/portable.js";
import { formatStacks } from "../stack.js";
import { loading } from "./globals.js";
import { interfaces } from "./interfaces.js";

let skill;

// A locale's first use takes over half a second, so that of the default one is in the snapshot.
new Date(0).toLocaleString();

globalThis[Symbol.for("skillhost:skill")] = interfaces;

/** See bundle-skill.mjs for both files. */
function locator(files) {
  const sources = JSON.parse(toUtf8(files.get("sources")));
  const lines = new Uint32Array(files.get("lines").slice().buffer);
  return (place) => {
    const at = 2 * (/^skill-bundle:(\d+)/.exec(place)?.[1] - 1);
    return lines[at + 1] && `${sources[lines[at]]}:${lines[at + 1]}`;
  };
}

export const loader = {
  async load(source, data) {
    const files = new Map(data);
    intlData.read = (path) => files.get(path);
    formatStacks(locator(files));
    try {
      const host = { modules: { ...portable, process: globalThis.process }, register: (component) => (skill = component) };
      await (0, eval)(`(async function (skillhost$) { "use strict"; ${source}\n})\n//# sourceURL=skill-bundle`)(host);
      const description = `{"tools":${describe.tools()},"workflow":${describe.workflow()}}`;
      loading.printed = undefined;
      return description;
    } catch (error) {
      throw Object.assign(new Error(), { payload: [...loading.printed, error?.stack ?? error].join("\n") });
    }
  },
};

function begin() {
  performance.timeOrigin = Date.now();
  return skill;
}

export const tool = { call: (name, input) => begin().tool.call(name, input) };
export const workflow = { step: (name, turn) => begin().workflow.step(name, turn) };
export const describe = { tools: () => skill.describe.tools(), workflow: () => skill.describe.workflow() };
