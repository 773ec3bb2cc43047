// Unicode properties in regular expressions, which the engine lacks, written out as ranges.

import ranges from "generated:unicode";

export const hasProperty = (text) => /\\[pP]\{/.test(text);

export function withRanges(pattern) {
  let inClass = false;
  return pattern.replace(/\\([pP])\{(?:\w+=)?(\w+)\}|\\.|[[\]]/gs, (found, letter, name) => {
    if (found === "[" || found === "]") inClass = found === "[";
    if (!ranges[name] || (inClass && letter === "P")) return found;
    return inClass ? ranges[name] : `[${letter === "P" ? "^" : ""}${ranges[name]}]`;
  });
}

const withProperties = ([pattern, ...rest]) => [typeof pattern === "string" && hasProperty(pattern) ? withRanges(pattern) : pattern, ...rest];

export function installRegExp() {
  const construct = (Native, args, target) => Reflect.construct(Native, withProperties(args), target);
  // The prototype keeps its own constructor, or the engine would take its slow way for every pattern.
  globalThis.RegExp = new Proxy(RegExp, { construct });
}
