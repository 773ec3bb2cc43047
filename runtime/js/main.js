// The component of Node. What runs while this module loads is in the snapshot.

import "./engine.js";
import "./language.js";
import { runNode } from "./node/launch.js";

export const tool = {
  async call(_name, start) {
    performance.timeOrigin = Date.now();
    await runNode(JSON.parse(start));
  },
};
