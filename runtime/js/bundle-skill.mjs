// `node bundle-skill.mjs ENTRY OUT`, in a skill's folder. It writes to OUT:
// - bundle.js: the body of an async function of `skillhost$`, which skill/main.js passes.
// - data/sources and data/lines: the names of the source files, and for each line of the bundle a file's index and its line.
// - inputs.json: the author's own files that were read.

import { mkdirSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { resolve } from "node:path";
import { build, formatMessages } from "esbuild";

const [entry, out] = process.argv.slice(2);
const NODE = /^(node:)?(assert(\/strict)?|buffer|crypto|events|path(\/posix)?|perf_hooks|process|querystring|stream(\/promises|\/web)?|string_decoder|url|util|zlib)$/;

const provided = {
  name: "skillhost",
  setup({ onResolve, onLoad }) {
    const from = (expression) => ({ path: expression, namespace: "host" });
    onResolve({ filter: NODE }, ({ path }) => from(`skillhost$.modules["${path.replace("node:", "")}"]`));
    onResolve({ filter: /^skillhost:skill\/[a-z-]+@0\.1\.0$/ }, ({ path }) => from(`globalThis[Symbol.for("skillhost:skill")]["${path.split(/[/@]/)[1]}"]`));
    onLoad({ filter: /./, namespace: "host" }, ({ path }) => ({ contents: `module.exports = ${path}` }));
  },
};

function withAdvice({ text, location, notes }) {
  if (!text.startsWith("Could not resolve")) return { text, location, notes };
  const isOfNode = notes.some((note) => note.text.includes("built into node"));
  const advice = isOfNode ? "A skill has no files, sockets or processes. Use `fetch`, and the SDK's `files`." : "If that is a package, run `npm install` in the skill's folder.";
  return { text, location, notes: [{ text: advice }] };
}

const { outputFiles, metafile } = await build({
  stdin: { contents: `import { component } from "./skillhost.js"; import "./${entry}"; skillhost$.register(component);`, resolveDir: "." },
  outfile: "bundle.js",
  write: false,
  bundle: true,
  format: "esm",
  target: "es2022",
  // As calls of `RegExp`, which writes the properties out.
  supported: { "regexp-unicode-property-escapes": false },
  define: { "import.meta": JSON.stringify({ url: `file:///skill/${entry}` }), "process.env.NODE_ENV": '"production"' },
  sourcemap: "external",
  sourcesContent: false,
  metafile: true,
  logLevel: "silent",
  plugins: [provided],
}).catch(async ({ errors }) => {
  console.error((await formatMessages(errors.slice(0, 5).map(withAdvice), { kind: "error" })).join(""));
  process.exit(1);
});

const text = (ending) => outputFiles.find(({ path }) => path.endsWith(ending)).text;
const payload = JSON.parse(text(".map"));
const [map, indexes] = [new SourceMap(payload), new Map(payload.sources.map((name, index) => [name, index]))];
const places = text(".js").split("\n").flatMap((line, number) => {
  const { generatedLine, originalSource, originalLine } = map.findEntry(number, line.length);
  return generatedLine === number && !/^(skillhost\.js$|<stdin>|host:)/.test(originalSource) ? [indexes.get(originalSource), originalLine + 1] : [0, 0];
});
const own = Object.keys(metafile.inputs).filter((path) => !/^(<stdin>|host:|\(disabled\))|node_modules\//.test(path));

mkdirSync(`${out}/data`);
writeFileSync(`${out}/bundle.js`, text(".js"));
writeFileSync(`${out}/data/sources`, JSON.stringify(payload.sources.map((name) => name.replace(/.*node_modules\//, ""))));
writeFileSync(`${out}/data/lines`, Uint32Array.from(places));
writeFileSync(`${out}/inputs.json`, JSON.stringify(own.map((path) => resolve(path))));
