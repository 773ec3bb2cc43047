// Write a skillhost skill in JavaScript. skillhost.d.ts documents all that this exports.

import * as hostArtifacts from "skillhost:skill/artifacts@0.1.0";
import * as hostAttachments from "skillhost:skill/attachments@0.1.0";
import * as hostContext from "skillhost:skill/context@0.1.0";
import * as hostFiles from "skillhost:skill/files@0.1.0";
import * as hostTools from "skillhost:skill/host-tools@0.1.0";
import * as hostKv from "skillhost:skill/kv@0.1.0";
import * as hostModel from "skillhost:skill/model@0.1.0";
import * as hostNotify from "skillhost:skill/notify@0.1.0";
import * as hostSchedule from "skillhost:skill/schedule@0.1.0";
import * as hostSkills from "skillhost:skill/skills@0.1.0";
import * as hostSystem from "skillhost:skill/system@0.1.0";

export class Failure extends Error {
  constructor(code, message, retryable = false) {
    super(message);
    Object.assign(this, { code: String(code), retryable: Boolean(retryable) });
  }
}

// Tools and workflows

const tools = new Map();
let flow = null;

function schemas({ input = { type: "object" }, output, ...unknown }) {
  for (const name in unknown) throw new TypeError(`there is no option ${name}`);
  return { input_schema: input, output_schema: output };
}

export function tool(name, { description, idempotency, approval, ...rest }, run) {
  if (tools.has(name)) throw new Error(`there are two tools named ${name}`);
  tools.set(name, { run, about: { name, description, idempotency, approval, ...schemas(rest) } });
}

export function workflow(about, steps) {
  if (flow || !steps.start) throw new Error("a skill has one workflow, with the step `start`");
  flow = { steps, about: schemas(about) };
}

export const goto = (step) => ({ type: "goto", step });
export const ask = (text, step, schema = { type: "string" }) => ({ type: "ask", text, step, schema });
export const choose = (text, choices, step) => ({ type: "ask", text, choices, step });
export const sleep = (ms, step) => ({ type: "sleep", ms, step });
export const done = (output) => ({ type: "done", output });
export const claim = (output, evidence, step) => ({ type: "done", output, evidence, step });

// Capabilities

function host(work) {
  try {
    return work();
  } catch (error) {
    const { code, message, retryable } = error.payload ?? {};
    throw code ? new Failure(code, message, retryable) : error;
  }
}

/** A guest may hold only so many handles, and JavaScript would free them late. */
const handles = new Map();

function use(name, open, work) {
  return host(() => work(handles.get(name) ?? handles.set(name, open()).get(name)));
}

const bytes = (content) => (typeof content === "string" ? new TextEncoder().encode(content) : content);
const encode = (value) => (value === undefined ? undefined : bytes(JSON.stringify(value)));
const decode = (value) => value && JSON.parse(new TextDecoder().decode(value));

export const context = () => JSON.parse(hostContext.get());

export function store(owner = "user") {
  const open = { user: hostKv.open, conversation: hostKv.openConversation, shared: hostKv.openShared }[owner];
  const kv = (work) => use(`kv ${owner}`, open, work);
  return {
    get: (key) => decode(kv((it) => it.get(key))),
    set: (key, value) => kv((it) => it.set(key, encode(value))),
    delete: (key) => kv((it) => it.delete(key)),
    increment: (key, by = 1) => Number(kv((it) => it.increment(key, BigInt(by)))),
    compareAndSwap: (key, expected, value) => kv((it) => it.compareAndSwap(key, encode(expected), encode(value))),
    keys(prefix = "") {
      const keys = [];
      for (let page; (page = kv((it) => it.keys(prefix, keys.at(-1), 1000))).length; ) keys.push(...page);
      return keys;
    },
  };
}

const folder = (work) => use("files", hostFiles.open, work);

export const files = {
  read: (path) => folder((it) => it.read(path)),
  write: (path, content) => folder((it) => it.write(path, bytes(content))),
  remove: (path) => folder((it) => it.remove(path)),
  entries: () => folder((it) => it.entries()).map(({ path, size }) => ({ path, size: Number(size) })),
};

export const callSkill = (id, tool, input = {}) =>
  JSON.parse(use(`skill ${id}`, () => hostSkills.open(id), (it) => it.call(tool, JSON.stringify(input))));

export const callHost = (name, input = {}) =>
  JSON.parse(use(`tool ${name}`, () => hostTools.open(name), (it) => it.call(JSON.stringify(input))));

export const complete = (messages, maxTokens) => use("model", hostModel.open, (it) => it.complete(messages, maxTokens)).text;

export const attachments = () => use("attachments", hostAttachments.open, (all) =>
  all.map((file) => ({ name: file.name(), mediaType: file.mediaType(), content: file.read(0n, Number(file.size())) })));

export const putArtifact = (name, mediaType, content) =>
  use("artifacts", hostArtifacts.open, (it) => it.put(name, mediaType, bytes(content)));

export const notify = (text, once) => use("notify", hostNotify.open, (it) => it.send(text, once));

const agenda = (work) => use("schedule", hostSchedule.open, work);

export const schedule = (name, when, tool, input = {}) => agenda((it) => it.set(name, JSON.stringify({ ...when, tool, input })));
export const cancelSchedule = (name) => agenda((it) => it.cancel(name));
export const schedules = () => agenda((it) => it.names());

// The component's exports

async function enter(work) {
  try {
    return JSON.stringify((await work()) ?? null);
  } catch (error) {
    if (!(error instanceof Failure)) hostSystem.abortWith(`${error}`, error?.stack ?? "");
    const { code, message, retryable } = error;
    throw Object.assign(error, { payload: { code, message, retryable } });
  }
}

async function step(name, turn) {
  const state = turn.state ?? {};
  if (!Object.hasOwn(flow.steps, name)) throw new Failure("unknown_step", `the workflow has no step ${name}`);
  const next = await flow.steps[name](state, turn.event.input);
  if (typeof next?.step === "function") throw new TypeError("give the next step's name, not its function");
  if (next?.choices?.some((choice) => typeof choice !== "string")) throw new TypeError("choices are strings");
  return { ...next, state };
}

export const component = {
  tool: { call: (name, input) => enter(() => tools.get(name).run(JSON.parse(input))) },
  workflow: { step: (name, turn) => enter(() => step(name, JSON.parse(turn))) },
  describe: {
    tools: () => JSON.stringify([...tools.values()].map(({ about }) => about)),
    workflow: () => JSON.stringify(flow?.about ?? null),
  },
};
