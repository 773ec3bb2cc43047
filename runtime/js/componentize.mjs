// Turns a module into a component, with the data that the engine lacks.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { inspect } from "node:util";
import { _addPreopen } from "@bytecodealliance/preview2-shim/filesystem";
import { build } from "esbuild";

const LOCALES = ["en-GB", "en-CA", "de", "es", "fr", "ja", "ko", "pt", "ru", "sv", "zh", "zh-Hant"];
const PROPERTIES = `L Letter Lu Ll Lo M Mn Mark Diacritic N Nd Number P S Z C Cc Cf Alphabetic White_Space Emoji
  Emoji_Presentation Emoji_Component Emoji_Modifier Extended_Pictographic Regional_Indicator ID_Start ID_Continue
  sc=Han sc=Hiragana sc=Katakana sc=Hangul sc=Latin sc=Cyrillic sc=Arabic`;

export function save(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

function unicodeRanges() {
  const points = Array.from({ length: 0x32400 }, (_, point) => (point >> 11 === 0x1b ? "" : String.fromCodePoint(point)));
  const [all, escape] = [points.join(""), (letter) => `\\u{${letter.codePointAt(0).toString(16)}}`];
  const range = (run) => `${escape(run)}-${escape([...run].at(-1))}`;
  const of = (name) => all.match(new RegExp(`\\p{${name}}+`, "gu")).map(range).join("");
  return Object.fromEntries(PROPERTIES.split(/\s+/).map((name) => [name.replace("sc=", ""), of(name)]));
}

/** Writes the files that intl.js loads, and returns what it must know of them. */
async function intlData(folder) {
  for (const name of ["PluralRules", "NumberFormat", "DateTimeFormat"]) {
    for (const locale of LOCALES.filter((it) => name !== "PluralRules" || !it.includes("-"))) {
      const data = readFileSync(`node_modules/@formatjs/intl-${name.toLowerCase()}/locale-data/${locale}.js`);
      save(`${folder}/${name}/${locale}.js`, data);
    }
  }
  await import("@formatjs/intl-datetimeformat/polyfill-force.js");
  await import("@formatjs/intl-datetimeformat/add-all-tz.js");
  const { tzData } = Intl.DateTimeFormat;
  for (const [zone, data] of Object.entries(tzData)) {
    const literal = (value) => inspect(value, { depth: null, maxArrayLength: null, breakLength: Infinity });
    save(`${folder}/zones/${zone}.js`, `Object.assign(${literal([...data])}, ${literal({ future: data.future })})`);
  }
  return `export const locales = ${JSON.stringify(LOCALES)}, zones = ${JSON.stringify(Object.keys(tzData))}`;
}

/** Writes ../javascript.wasm, and the data of `Intl` to its folder. */
export async function buildInterpreter(entry, worldName, intlFolder) {
  const generated = {
    "generated:unicode": `export default ${JSON.stringify(unicodeRanges())}`,
    "generated:intl": await intlData(intlFolder),
  };

  await build({
    entryPoints: [entry],
    outfile: "bundle.js",
    bundle: true,
    format: "esm",
    target: "es2022",
    minifyWhitespace: true,
    external: ["skillhost:*"],
    inject: ["./node/globals.js"],
    define: { global: "globalThis" },
    plugins: [
      {
        name: "skillhost",
        setup({ onResolve, onLoad }) {
          onResolve({ filter: /^generated:/ }, ({ path }) => ({ path, namespace: "generated" }));
          onLoad({ filter: /./, namespace: "generated" }, ({ path }) => ({ contents: generated[path], resolveDir: "." }));
        },
      },
    ],
  });

  // The builder is itself a component, which sees the folders that are open when it loads.
  _addPreopen("/", "/");
  const { componentize } = await import("@bytecodealliance/componentize-js");
  const { component } = await componentize({ sourcePath: "bundle.js", witPath: "../wit", worldName, disableFeatures: ["fetch-event"] });
  save("../javascript.wasm", component);
}
