/** A failure with a code for programs. Capabilities throw it too; let theirs pass, and the caller can act on it. */
export class Failure extends Error {
  constructor(code: string, message: string, retryable?: boolean);
  code: string;
  retryable: boolean;
}

/** A JSON Schema, or a Standard Schema that can give one, such as zod's. */
export type Schema = { readonly [keyword: string]: unknown } | { readonly "~standard": { readonly jsonSchema: object } };

type Needed<S> = S extends { required: readonly (infer Name)[] } ? Name : never;

/** The type of the values that fit a schema. */
export type Fits<S, Side extends "input" | "output" = "output"> =
  S extends { "~standard": { types?: infer Types } } ? NonNullable<Types>[Side & keyof NonNullable<Types>]
  : S extends { enum: readonly (infer Choice)[] } ? Choice
  : S extends { type: "string" } ? string
  : S extends { type: "number" | "integer" } ? number
  : S extends { type: "boolean" } ? boolean
  : S extends { items: infer Item } ? Fits<Item>[]
  : S extends { properties: infer P } ? { [K in keyof P & Needed<S>]: Fits<P[K]> } & { [K in keyof P]?: Fits<P[K]> }
  : any;

/** Makes a function a tool. The host holds its input and output to the schemas. */
export function tool<const I extends Schema, const O extends Schema>(
  name: string,
  about: { description: string; input?: I; output?: O; idempotency?: "none" | "safe" | "key"; approval?: "never" | "always"; hidden?: boolean },
  run: (input: Fits<I>) => Fits<O, "input"> | Promise<Fits<O, "input">>,
): void;

/** What follows a step. */
export type Next = { readonly type: "goto" | "ask" | "sleep" | "done" };

/** A step may change `state`, which starts empty and is stored as JSON. */
export type Step<Input = any> = (state: Record<string, any>, input: Input) => Next | Promise<Next>;

/** Makes these steps the skill's workflow. */
export function workflow<const I extends Schema>(
  about: { input?: I; output?: Schema },
  steps: { start: Step<Fits<I>>; [name: string]: Step },
): void;

/** Goes on to a step, once this one is stored. */
export function goto(step: string): Next;
/** Asks the user. The answer must fit `schema`, and is by default any text. */
export function ask(text: string, step: string, schema?: Schema): Next;
/** Asks the user for one or more files. That step gets their names, and has them as its `attachments()`. */
export function askForFile(text: string, step: string): Next;
/** Asks the user to pick one. */
export function choose(text: string, choices: string[], step: string): Next;
/** Goes on to a step later. */
export function sleep(milliseconds: number, step: string): Next;
/** Ends a workflow that has no contract. */
export function done(output: unknown): Next;
/** Claims that the contract is met. If it is not, that step gets the reasons. */
export function claim(
  output: unknown,
  evidence: { criterion: string; kind: "observed" | "inferred" | "unknown"; artifact?: string; digest?: string; note?: string }[],
  ifRejected: string,
): Next;

/** What a skill may know about its call. `user` is a pseudonym. */
export function context(): {
  scene: string;
  config: Record<string, any>;
  user: string | null;
  locale: string | null;
  time_zone: string | null;
  time_left_ms: number;
  calling_skill: string | null;
  effect_key: string;
  read_only: boolean;
  trigger: Record<string, string> | null;
  endpoints: Record<string, string>;
};

/** The caller's URL for one of the manifest's endpoints, with no `/` at its end. Needs `endpoint:NAME`. */
export function endpoint(name: string): string;

/** Keys and JSON values. Needs `kv`, `kv:conversation` or `kv:shared`. `undefined` stands for an absent key. */
export function store(owner?: "user" | "conversation" | "shared"): Store;

export interface Store {
  get(key: string): any;
  set(key: string, value: unknown): void;
  /** Says whether it was there. */
  delete(key: string): boolean;
  keys(prefix?: string): string[];
  /** Adds atomically, and returns the sum. */
  increment(key: string, by?: number): number;
  /** Replaces the value if it is as expected. */
  compareAndSwap(key: string, expected: unknown, value: unknown): boolean;
  /** The values, in the order of the keys. */
  getMany(keys: readonly string[]): any[];
  /** The keys that start with `prefix` and their values, in order. */
  scan(prefix?: string): [key: string, value: any][];
  /** Stores all or none. */
  setMany(entries: Iterable<readonly [string, unknown]> | Record<string, unknown>): void;
  /** Removes all or none. */
  deleteMany(keys: readonly string[]): void;
  /**
   * Runs `work` on a view of the store, and stores all that it wrote, or nothing if it throws. It runs again if
   * another call has meanwhile changed what it read, so it should have no other effects. It cannot be `async`.
   */
  transaction<T>(work: (store: Store) => T): T;
  /** Runs the steps that this store has not had yet, each in a transaction. Only ever add steps at the end. */
  migrate(...steps: ((store: Store) => unknown)[]): Store;
}

/** The user's files. Needs `files:read` or `files:write`. */
export const files: {
  read(path: string): Uint8Array;
  write(path: string, content: string | Uint8Array): void;
  /** Says whether it was there. */
  remove(path: string): boolean;
  entries(): { path: string; size: number }[];
};

/** Calls another skill's tool. Needs `skill:ID`. */
export function callSkill(id: string, tool: string, input?: object): any;
/** Calls a function of the server's. Needs `tool:NAME`. */
export function callHost(name: string, input?: object): any;
/** Asks the host's model. Needs `model`. */
export function complete(messages: ["system" | "user" | "assistant", string][], maxTokens: number): string;
/** The call's files. */
export function attachments(): { name: string; mediaType: string; content: Uint8Array }[];
/** Makes a file for the caller, and returns its digest. Needs `artifacts`. */
export function putArtifact(name: string, mediaType: string, content: string | Uint8Array): string;
/** Tells the caller how far a long call has come. */
export function progress(message: string, percent?: number): void;
/** Sends the user a message, unless one with the key `once` went lately. Needs `notify`. */
export function notify(text: string, once?: string): boolean;
/** Has a tool run later, in place of any schedule of this name. Needs `schedule`. */
export function schedule(
  name: string,
  when: { cron: string } | { at: string } | { event: string } | { state: string } | { inactive: string },
  tool: string,
  input?: object,
): void;
/** Says whether it was there. */
export function cancelSchedule(name: string): boolean;
/** The names of this caller's schedules. */
export function schedules(): string[];
