const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["**/target/", "**/*.cjs"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  { files: ["runtime/js/*.mjs"], languageOptions: { globals: globals.node } },
];
