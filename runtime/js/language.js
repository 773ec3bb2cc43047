// The parts of the language that the engine was built without.

import "./intl.js";
import "unorm";

const fold = (text) => String(text).normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const order = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
const padNumbers = (text) => text.replace(/\d+/g, (digits) => digits.padStart(30, "0"));

/** The order of English: letters first, then accents, then lower case before upper. */
function compare(a, b, { numeric, sensitivity } = {}) {
  const key = (text) => {
    const letters = /^[ -~]*$/.test(text) ? text.toLowerCase() : fold(text);
    return numeric ? padNumbers(letters) : letters;
  };
  [a, b] = [String(a), String(b)];
  const byLetters = order(key(a), key(b));
  if (byLetters || sensitivity === "base") return byLetters;
  return order(a.toLowerCase(), b.toLowerCase()) || (sensitivity === "accent" ? 0 : order(b, a));
}

String.prototype.localeCompare = function (other, _locales, options) {
  return compare(this, other, options);
};
Intl.Collator = function (_locales, options) {
  return { compare: (a, b) => compare(a, b, options) };
};
