// `Intl`. Only English is in the snapshot: with all its data, every process would take some 80 MB more.

import "@formatjs/intl-getcanonicallocales/polyfill-force.js";
import "@formatjs/intl-locale/polyfill-force.js";
import "@formatjs/intl-pluralrules/polyfill-force.js";
import "@formatjs/intl-pluralrules/locale-data/en.js";
import "@formatjs/intl-numberformat/polyfill-force.js";
import "@formatjs/intl-numberformat/locale-data/en.js";
import "@formatjs/intl-datetimeformat/polyfill-force.js";
import "@formatjs/intl-datetimeformat/locale-data/en.js";
import { locales, zones } from "generated:intl";
import { toUtf8 } from "./bytes.js";

/** Its `read` gives the bytes of a file of the data. */
export const intlData = { read: undefined };

const run = (path) => (0, eval)(toUtf8(intlData.read(`${path}.js`)));

/** `load` must set `table[key]`. */
function onFirstUse(table, key, load) {
  const replace = (value) => Object.defineProperty(table, key, { value, writable: true });
  const get = () => (replace(undefined), load(), table[key]);
  Object.defineProperty(table, key, { get, set: replace, configurable: true, enumerable: true });
}

for (const name of ["PluralRules", "NumberFormat", "DateTimeFormat"]) {
  for (const locale of locales.filter((it) => name !== "PluralRules" || !it.includes("-"))) {
    Intl[name].availableLocales.add(locale);
    onFirstUse(Intl[name].localeData, locale, () => run(`${name}/${locale}`));
  }
}

const { tzData } = Intl.DateTimeFormat;
for (const zone of zones.filter((it) => !(it in tzData))) onFirstUse(tzData, zone, () => (tzData[zone] = run(`zones/${zone}`)));
