const js = require("@eslint/js");
const globals = require("globals");
const typescript = require("typescript-eslint");

module.exports = [
  { ignores: ["**/target/", "**/*.cjs", "clients/typescript/dist/", "clients/typescript/src/schema.ts"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  ...typescript.config({ files: ["clients/**/*.ts", "tests/clients/*.ts"], extends: [typescript.configs.recommended] }),
  { files: ["runtime/js/*.mjs"], languageOptions: { globals: globals.node } },
];
