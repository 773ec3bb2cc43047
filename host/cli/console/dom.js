// Building elements. Strings only ever become text nodes, so nothing that a skill wrote can be markup.

const SHAPES = new Set(["svg", "g", "rect", "line", "path", "circle", "text", "title"]);

/** Characters that would hide or reorder the text around them. */
const DECEPTIVE = /(?![\n\t])[\p{Cc}\u200b\u2028-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;

const visible = (text) => text.replace(DECEPTIVE, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

/** `h("a.button", {href}, "Text")`. An attribute named `onEVENT` is a listener. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  const present = children.flat(Infinity).filter((child) => child !== false && child != null);
  element.append(...present.map((child) => (child instanceof Node ? child : visible(`${child}`))));
  return element;
}
