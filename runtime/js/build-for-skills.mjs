// Builds the interpreter that goes into a JavaScript skill's own component.

import { buildInterpreter } from "./componentize.mjs";

await buildInterpreter("skill/main.js", "skill-interpreter", "intl");
