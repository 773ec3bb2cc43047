// The routes that a chat server needs.

import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

export type Schemas = components["schemas"];
/** The JSON body that a route takes. */
export type Body<Path extends keyof paths, Method extends "post" | "put" = "post"> =
  NonNullable<paths[Path][Method]> extends { requestBody?: { content: { "application/json": infer Fields } } } ? Fields : never;
type OnProgress = (report: Schemas["ProgressReport"]) => unknown;
type Send = (message: Schemas["Notification"]) => boolean | Promise<boolean>;

const RETRY_MS = 5000;

/** A refusal or a failure. Its message may quote a skill, and its details may hold a sign-in link. */
export class SkillhostError extends Error {
  readonly code: Schemas["ErrorCode"];
  readonly details: Record<string, unknown>;

  constructor({ code, message, details }: Schemas["Error"]) {
    super(message);
    [this.name, this.code, this.details] = ["SkillhostError", code, details];
  }
}

function segment(text: string): string {
  if (["", ".", ".."].includes(text)) throw new SkillhostError({ code: "invalid_input", message: `"${text}" cannot be a name in a URL`, details: {} });
  return encodeURIComponent(text);
}

function query(values: Record<string, string | null | undefined>): string {
  return `?${new URLSearchParams(Object.entries(values).filter((pair): pair is [string, string] => pair[1] != null))}`;
}

/** One host. `key` is an API key, usually of the role `app`. */
export class Client {
  /** Every route, typed, as `openapi-fetch` offers them. */
  readonly api: ReturnType<typeof createClient<paths>>;
  readonly #url: string;
  readonly #authorization: string;

  constructor(url: string, key: string) {
    [this.#url, this.#authorization] = [url.replace(/\/$/, ""), `Bearer ${key}`];
    this.api = createClient<paths>({ baseUrl: this.#url, headers: { authorization: this.#authorization } });
  }

  /** Any route, by its path under /v1. `body` is bytes, or goes as JSON. Throws a `SkillhostError`. */
  async fetch(method: string, path: string, body?: unknown, accept = "*/*"): Promise<Response> {
    const isBytes = body instanceof Uint8Array;
    const headers = { authorization: this.#authorization, accept, "content-type": `application/${isBytes ? "octet-stream" : "json"}` };
    const response = await fetch(`${this.#url}/v1${path}`, { method, headers, body: isBytes ? body : JSON.stringify(body) });
    if (response.ok) return response;
    if (response.headers.get("content-type") !== "application/json") throw new Error(`the host answered ${response.status}`);
    throw new SkillhostError(((await response.json()) as Schemas["Failure"]).error);
  }

  async request<Answer>(method: string, path: string, body?: unknown): Promise<Answer> {
    return (await (await this.fetch(method, path, body)).json()) as Answer;
  }

  async #run<Answer>(path: string, body: unknown, onProgress?: OnProgress): Promise<Answer> {
    if (!onProgress) return this.request("POST", path, body);
    const response = await this.fetch("POST", path, body, "text/event-stream");
    let rest = "";
    for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      const events = (rest + chunk).split("\n\n");
      rest = events.pop() ?? "";
      for (const [name, data] of events.map((event) => event.split("\ndata: "))) {
        if (name === "event: progress") await onProgress(JSON.parse(data));
        if (name === "event: result") return JSON.parse(data);
        if (name === "event: error") throw new SkillhostError(JSON.parse(data).error);
      }
    }
    throw new Error("the host's answer ended before its result");
  }

  /** The instructions and tools for a message. If a session waits for the message, it is delivered. */
  turn(message: Body<"/v1/turn">, onProgress?: OnProgress): Promise<Schemas["Turn"]> {
    return this.#run("/turn", message, onProgress);
  }

  /** Runs a tool by the name that a turn gave it. */
  callTool(name: string, call: Body<"/v1/tools/{tool}/call">, onProgress?: OnProgress): Promise<Schemas["CallResult"]> {
    return this.#run(`/tools/${segment(name)}/call`, call, onProgress);
  }

  startSession(session: Body<"/v1/sessions">, onProgress?: OnProgress): Promise<Schemas["Session"]> {
    return this.#run("/sessions", session, onProgress);
  }

  reply(session: string, reply: Body<"/v1/sessions/{id}/reply">, onProgress?: OnProgress): Promise<Schemas["Session"]> {
    return this.#run(`/sessions/${segment(session)}/reply`, reply, onProgress);
  }

  user(user: string, org?: string | null): User {
    return new User(this, user, org);
  }

  /**
   * Delivers all users' notifications, for ever: each to its user's chat, or to a function.
   * One that the chat or the function does not return true for is offered again later.
   */
  async deliver(chats: ReadonlyMap<string, { notify: Send }> | Send): Promise<never> {
    for (;;) {
      for (const message of await this.#take()) {
        try {
          const isSent = typeof chats === "function" ? chats(message) : chats.get(message.caller.user ?? "")?.notify(message);
          if (await isSent) await this.request("POST", `/notifications/${message.id}/ack`);
        } catch (error) {
          console.warn(`cannot deliver ${message.id}:`, error);
        }
      }
    }
  }

  async #take(): Promise<Schemas["Notification"][]> {
    try {
      return (await this.request<Schemas["PageOfNotification"]>("POST", "/notifications/take", { wait: true })).items;
    } catch (error) {
      if (error instanceof SkillhostError && ["unauthenticated", "denied"].includes(error.code)) throw error;
      console.warn("cannot take notifications:", error);
      return new Promise((resolve) => setTimeout(resolve, RETRY_MS, []));
    }
  }
}

/** What one user gives and owns. With an organization, it counts there alone. Act only on that person's own word. */
export class User {
  readonly #client: Client;
  readonly #whose: { user: string; org?: string | null };
  readonly #path: string;

  constructor(client: Client, user: string, org?: string | null) {
    [this.#client, this.#whose] = [client, { user, org }];
    this.#path = `${org == null ? "" : `/orgs/${segment(org)}`}/users/${segment(user)}`;
  }

  #request<Answer>(method: string, path: string, body?: unknown): Promise<Answer> {
    return this.#client.request(method, this.#path + path, body);
  }

  #ofSkill<Answer>(method: string, skill: string, parts: string[], body?: unknown): Promise<Answer> {
    return this.#request(method, `/skills/${[...skill.split("/", 2), ...parts].map(segment).join("/")}`, body);
  }

  async consent(skill: string, permissions: string[], { inGroups = false } = {}): Promise<void> {
    await this.#ofSkill("POST", skill, ["consent"], { permissions, in_groups: inGroups });
  }

  async revoke(skill: string, permissions: string[]): Promise<void> {
    await this.#ofSkill("POST", skill, ["revoke"], { permissions });
  }

  async approve(request: string): Promise<void> {
    await this.#request("POST", `/approvals/${segment(request)}/approve`);
  }

  async deny(request: string): Promise<void> {
    await this.#request("POST", `/approvals/${segment(request)}/deny`);
  }

  async setSecret(skill: string, name: string, value: string): Promise<void> {
    await this.#ofSkill("PUT", skill, ["secrets", name], { value });
  }

  /** Also disconnects an account. */
  async removeSecret(skill: string, name: string): Promise<void> {
    await this.#ofSkill("DELETE", skill, ["secrets", name]);
  }

  async signInLink(skill: string, secret: string): Promise<string> {
    return (await this.#ofSkill<Schemas["SignInLink"]>("POST", skill, ["secrets", secret, "sign-in"])).url;
  }

  async setEndpoint(skill: string, name: string, url: string): Promise<void> {
    await this.#ofSkill("PUT", skill, ["endpoints", name], { url });
  }

  setWebhook(skill: string, event: string, secret?: string): Promise<Schemas["InboundWebhook"]> {
    return this.#ofSkill("PUT", skill, ["webhooks", event], { secret });
  }

  async setEnabled(skill: string, enabled: boolean): Promise<void> {
    await this.#ofSkill("PUT", skill, ["binding"], { enabled });
  }

  /** All that the user has or could turn on. */
  async skills(words?: string): Promise<Schemas["UserSkill"][]> {
    const skills: Schemas["UserSkill"][] = [];
    let cursor: string | null | undefined;
    do {
      const page: Schemas["PageOfUserSkill"] = await this.#request("GET", `/skills${query({ query: words, cursor })}`);
      skills.push(...page.items);
      cursor = page.next;
    } while (cursor != null);
    return skills;
  }

  /** Their consents, accounts, endpoints and webhooks. */
  access(): Promise<Schemas["UserAccess"]> {
    return this.#request("GET", "/access");
  }

  async ownSkills(): Promise<Schemas["OwnSkill"][]> {
    return (await this.#request<Schemas["PageOfOwnSkill"]>("GET", "/own-skills")).items;
  }

  saveOwnSkill(name: string, text: Body<"/v1/users/{user}/own-skills/{name}", "put">): Promise<Schemas["OwnSkill"]> {
    return this.#request("PUT", `/own-skills/${segment(name)}`, text);
  }

  async deleteOwnSkill(name: string): Promise<void> {
    await this.#request("DELETE", `/own-skills/${segment(name)}`);
  }

  session(id: string): Promise<Schemas["Session"]> {
    return this.#client.request("GET", `/sessions/${segment(id)}${query(this.#whose)}`);
  }

  /** For a group chat, name the group. */
  upload(name: string, content: Uint8Array, group?: string): Promise<Schemas["Artifact"]> {
    return this.#client.request("POST", `/files${query({ ...this.#whose, name, group })}`, content);
  }

  async download(file: Schemas["Artifact"]): Promise<ArrayBuffer> {
    return (await this.#client.fetch("GET", `/artifacts/${file.digest}${query(this.#whose)}`)).arrayBuffer();
  }

  /** All their data, as a tar archive. */
  async export(): Promise<ArrayBuffer> {
    return (await this.#client.fetch("GET", `${this.#path}/export`)).arrayBuffer();
  }
}
