// Builds ../javascript.wasm, and adds the packages and the commands' names to ../library.

import { readFileSync } from "node:fs";
import { build } from "esbuild";
import { buildInterpreter, save } from "./componentize.mjs";

/** What scripts can import, and the file to bundle for it if that is not the package's own choice. */
const PACKAGES = {
  axios: "./node_modules/axios/dist/browser/axios.cjs",
  ...Object.fromEntries(["chalk", "commander", "dotenv", "dotenv/config", "js-yaml", "minimist", "yaml", "zod"].map((it) => [it, it])),
};

// As calls of `RegExp`, which writes the properties out.
const supported = { "regexp-unicode-property-escapes": false };
for (const [name, entry] of Object.entries(PACKAGES)) {
  const outfile = `../library/usr/lib/node_modules/${name.includes("/") ? name : `${name}/index`}.js`;
  await build({ entryPoints: [entry], outfile, bundle: true, format: "cjs", platform: "node", minifyWhitespace: true, supported, logLevel: "error" });
}

// Scripts look for a command by its file.
for (const name of readFileSync("../commands.txt", "utf8").trim().split(/\s+/)) save(`../library/usr/bin/${name}`, "");

await buildInterpreter("main.js", "interpreter", "../library/usr/share/intl");
