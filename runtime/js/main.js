// The component of Node. What runs while this module loads is in the snapshot.

import "./engine.js";
import "./language.js";
import { read } from "./host.js";
import { intlData } from "./intl.js";
import { runNode } from "./node/launch.js";
import { formatStacks } from "./stack.js";

intlData.read = (path) => read(`/usr/share/intl/${path}`);
formatStacks((place) => /^(\/(workspace|home|usr|tmp(?!\/\w+\/sources))\/|\[)/.test(place) && place);

export const tool = {
  async call(_name, start) {
    performance.timeOrigin = Date.now();
    await runNode(JSON.parse(start));
  },
};
