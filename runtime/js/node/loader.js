// Finding and loading modules. An ES module or TypeScript is rewritten as CommonJS, line for line.

import { dirname, extname, resolve } from "path-browserify";
import { transform } from "sucrase";
import { parse } from "sucrase/dist/esm/parser/index.js";
import { TokenType } from "sucrase/dist/esm/parser/tokenizer/types.js";
import { toUtf8 } from "../bytes.js";
import * as host from "../host.js";
import { hasProperty, withRanges } from "../unicode.js";
import { fileURLToPath } from "./fs.js";
import { modules, pathToFileURL } from "./modules.js";
import { process } from "./process.js";

const PACKAGES = "/usr/lib/node_modules";
const EXTENSIONS = [".js", ".cjs", ".mjs", ".ts", ".mts", ".cts", ".json"];
const MODULE_SYNTAX = /^\s*(import\s*[\w{*"']|export\s+[\w{*])|\bimport\s*(\(|\.meta\b)/m;
const cache = {};
let main;

const text = (path) => toUtf8(host.read(path)).replace(/^\uFEFF/, "");
const isFile = (path) => host.find(path)?.isFolder === false;

export function findFile(path) {
  const names = [path, path.replace(/js$/, "ts"), ...EXTENSIONS.map((extension) => path + extension)];
  return names.find(isFile) ?? (host.find(path) && findInPackage(path, "."));
}

function target(exported) {
  if (typeof exported !== "object" || !exported) return exported;
  return target(exported.node ?? exported.require ?? exported.default ?? exported.import ?? exported[0]);
}

function findInPackage(folder, inner) {
  const { exports, main } = isFile(`${folder}/package.json`) ? JSON.parse(text(`${folder}/package.json`)) : {};
  const entry = inner === "." ? (target(exports?.["."] ?? exports) ?? main ?? "index") : (target(exports?.[inner]) ?? inner);
  return resolve(folder, entry) === folder ? undefined : findFile(resolve(folder, entry));
}

function locate(request, folder) {
  let found;
  if (/^(\.\.?(\/|$)|\/|file:)/.test(request)) {
    found = findFile(request.startsWith("file:") ? fileURLToPath(request) : resolve(folder, request));
  } else {
    const [, name, inner] = /^((?:@[^/]+\/)?[^/]+)(.*)/.exec(request);
    const roots = folder.split("/").map((_, n, parts) => `${parts.slice(0, parts.length - n).join("/")}/node_modules`);
    const root = [...roots, PACKAGES].find((it) => host.find(`${it}/${name}`));
    found = root && findInPackage(`${root}/${name}`, `.${inner}`);
  }
  if (found) return host.realPath(found);
  const others = /^[./]/.test(request) ? "" : `. No package can be installed in this sandbox, which has ${host.entries(PACKAGES).join(", ")}`;
  throw Object.assign(new Error(`Cannot find module '${request}'${others}`), { code: "MODULE_NOT_FOUND" });
}

function rewriteRegexes(code) {
  const literals = parse(code, false, false, false).tokens.filter((token) => token.type === TokenType.regexp);
  const rewrite = (rest, { start, end }) => rest.slice(0, start) + withRanges(rest.slice(start, end)) + rest.slice(end);
  return literals.reduceRight(rewrite, code);
}

function toCommonJs(source, path) {
  const isTypeScript = /\.[cm]?ts$/.test(path);
  if (!isTypeScript && !MODULE_SYNTAX.test(source)) return source;
  // A module's own `require`, from `createRequire`, would hide the one that its imports become.
  const own = /\b(const|let|var)\s+require\b/.test(source) ? source.replace(/(?<![\w$.'"`])require(?=\s*[(=.])/g, "$&$$") : source;
  const transforms = isTypeScript ? ["typescript", "imports"] : ["imports"];
  const { code } = transform(own, { transforms, filePath: path, disableESTransforms: true });
  return code.replace(/\bimport\.meta\b/g, "importMeta$");
}

function createRequire(from) {
  const folder = dirname(String(from).startsWith("file:") ? fileURLToPath(from) : from);
  const require = (request) => {
    const own = request.replace(/^node:/, "");
    if (Object.hasOwn(modules, own)) return modules[own];
    const path = locate(request, folder);
    return (cache[path] ?? load(path)).exports;
  };
  return Object.assign(require, { main, cache, resolve: (request) => locate(request, folder) });
}

modules.module = { createRequire, builtinModules: Object.keys(modules) };

/** Returns the value of the code's last statement if it is `printed`, or a promise if the code awaits at its top. */
function evaluate(module, source, path) {
  let code = source.replace(/^#!/, "//");
  if (!path.startsWith(PACKAGES)) code = toCommonJs(code, path);
  if (hasProperty(code) && !path.startsWith(PACKAGES)) code = rewriteRegexes(code);
  const [filename, folder] = [module.filename, dirname(module.filename)];
  const meta = { url: pathToFileURL(filename).href, filename, path: filename, dirname: folder, dir: folder };
  const names = "exports, require, module, __filename, __dirname, importMeta$";
  // The inner function lets the code declare those names itself.
  const compile = (kind) => (0, eval)(`(function (${names}) { return (${kind} () => {${code}\n})(); })\n//# sourceURL=${encodeURI(path)}`);
  let run;
  for (const kind of ["", "async"]) {
    try {
      run ??= compile(kind);
    } catch (error) {
      if (kind || !/\bawait\b/.test(code)) throw Object.assign(error, { message: `${error.message} (${path}:${error.lineNumber})` });
    }
  }
  const require = createRequire(filename);
  return run.call(module.exports, module.exports, require, module, filename, folder, { ...meta, main: module === main, env: process.env });
}

function load(path) {
  const module = (cache[path] = { id: path, filename: path, exports: {}, parent: main });
  try {
    if (extname(path) === ".json") module.exports = JSON.parse(text(path));
    else evaluate(module, text(path), path);
  } catch (error) {
    delete cache[path];
    throw error;
  }
  return module;
}

/** `source` is given for code that is in no file, and `path` is then its name. */
export function runMain(path, source = text(path)) {
  main = { id: ".", filename: resolve(path), exports: {}, parent: null };
  cache[path] = main;
  return evaluate(main, source, path);
}

export const requireHere = (request) => createRequire(resolve("[eval]"))(request);
