import type { attachments, context } from "./skillhost.js";

type Context = ReturnType<typeof context>;

/**
 * The host that vitest gets: in memory, with everything granted. The newest one serves the SDK and `fetch`, so make one in each test.
 *
 * It knows nothing of the manifest, JSON Schemas, quotas or limits. `skillhost test` checks those, in the real sandbox.
 */
export class Host {
  constructor(context?: Partial<Context>);
  context: Context;

  /** Permissions to refuse, such as `kv` or `http:https://api.example.com`. */
  denied: Set<string>;
  /** Each call's files. */
  attachments: ReturnType<typeof attachments>;
  /** The model's answers. Each is given once, in order. */
  completions: string[];
  /** Other skills, by id. */
  skills: Record<string, (tool: string, input: any) => unknown>;
  /** The server's functions, by name. */
  hostTools: Record<string, (input: any) => unknown>;

  // What the skill has done. Set up and read its data with `store` and `files`.
  requests: { method: string; url: string; headers: Record<string, string>; body: string }[];
  prompts: [role: string, text: string][][];
  artifacts: Map<string, Uint8Array>;
  notifications: string[];
  progress: string[];
  schedules: Map<string, object>;

  /** Answers the requests whose URL starts with `url`. The latest that fits wins, and with none a request fails. */
  respond(method: string, url: string, response?: { status?: number; body?: string | Uint8Array; json?: unknown; headers?: Record<string, string> }): void;
  /** Calls a tool. Its input and output go through JSON, as in the host. */
  call(tool: string, input?: object): Promise<any>;
  /** Runs the workflow until it asks or is done. */
  start(input?: object): Promise<Session>;
}

/** A session of the skill's workflow. It skips sleeps. */
export interface Session {
  readonly question: string | undefined;
  readonly output: any;
  /** If that throws, the question stands. For a file, set the host's `attachments` and answer with their names. */
  reply(answer: unknown): Promise<void>;
  /** Rejects its claim, as a verifier would. */
  reject(...reasons: string[]): Promise<void>;
}
