// The whole loop for one user in one conversation.

import { SkillhostError, type Body, type Client, type Schemas, type User } from "./client.js";
import { Asker, type Ask } from "./consent.js";
import type { Message, Model, Tool, ToolCall, ToolResult } from "./models.js";

/** How often the model may call tools for one message. */
const MAX_ROUNDS = 16;
/** How often one call may be held for the user. */
const MAX_PROMPTS = 6;
/** How many of the user's messages the model is reminded of. */
const MAX_HISTORY = 20;

/** Something to show. Its text may be a skill's or a model's, so show it as plain text. */
export type Event = { text: string } & (
  | { kind: "text" | "problem" }
  | { kind: "progress"; percent: number | null }
  /** A workflow's. The user's next message answers it. */
  | { kind: "question"; choices: string[] }
  | { kind: "file"; file: Schemas["Artifact"] }
  | { kind: "notification"; skill: string }
);

export interface ChatOptions {
  caller: Schemas["InCaller"] & { user: string };
  /** Displays an event in the conversation. */
  show: (event: Event) => unknown;
  /** Puts a prompt to the user in private, and returns their answer. */
  ask: Ask;
  /** Your own system prompt, which comes before the skills' instructions. */
  system?: string;
}

type Session = Schemas["Session"];
type Turn = Schemas["Turn"];

export class Chat {
  readonly user: User;
  history: Message[] = [];
  readonly #asker: Asker;
  readonly #declinedUpgrades = new Set<string>();
  readonly #shown = new Set<string>();
  readonly #held = new Set<string>();
  #handled: string[] = [];
  #recent: string[] = [];
  #busy: Promise<unknown> = Promise.resolve();

  constructor(private client: Client, private model: Model, private options: ChatOptions) {
    this.user = client.user(options.caller.user, options.caller.org);
    this.#asker = new Asker(this.user, options.caller, options.ask);
  }

  /** Handles one message to its end. `files` come from `user.upload`. The host's refusals are shown, not thrown. */
  send(text: string, files: Schemas["Artifact"][] = [], messageId?: string): Promise<void> {
    const handles = files.map((file) => file.handle);
    const handled = this.#busy.then(() => this.#handleOnce(text, handles, messageId)).catch(async (error) => {
      if (!(error instanceof SkillhostError)) throw error;
      await this.options.show({ kind: "problem", text: error.message });
    });
    this.#busy = handled.catch(() => {});
    return handled;
  }

  /** Shows a notification from `Client.deliver`, if it is for this user in this chat. Returns whether it was. */
  async notify({ caller, kind, data, skill, text }: Schemas["Notification"]): Promise<boolean> {
    const parts = ["user", "org", "group", "conversation"] as const;
    if (parts.some((part) => (caller[part] ?? null) !== (this.options.caller[part] ?? null))) return false;
    // The user may be away, so any prompt waits for their next message.
    if (kind === "session" && (data as Session).problem) this.#held.add((data as Session).id);
    await (kind === "session" ? this.#showSession(data as Session) : this.options.show({ kind: "notification", skill, text }));
    return true;
  }

  async #handleOnce(text: string, files: string[], messageId?: string): Promise<void> {
    if (messageId && this.#handled.includes(messageId)) return;
    if (messageId) this.#handled = [...this.#handled.slice(-999), messageId];
    await this.#handle(text, files, messageId);
    for (const id of this.#held) {
      this.#held.delete(id);
      await this.#lift(await this.user.session(id));
    }
  }

  async #handle(text: string, files: string[], messageId?: string): Promise<void> {
    const turn = await this.#turn({ text, caller: this.options.caller, files, recent: this.#recent, idempotency_key: messageId });
    const starts = this.history.flatMap((it, place) => ("role" in it && it.role === "user" ? [place] : []));
    this.history.splice(0, starts.at(-MAX_HISTORY) ?? 0);
    this.history.push({ role: "user", text: files.length ? `${text}\n\nAttached files: ${JSON.stringify(files)}` : text });
    if (turn.session) return this.#follow(turn.session);
    const { primary, blocked: [blocked] } = turn.selection;
    if (blocked && blocked.reason !== "turned_off") {
      await this.options.show({ kind: "problem", text: this.#asker.say(blocked.sentence.en, blocked.sentence.zh) });
    }
    if (primary) this.#recent = [primary.skill];
    const before = this.history.length;
    await this.#converse(turn, files);
    // No tool was called, so the talk has moved on.
    if (!primary && this.history.length <= before + 1) this.#recent = [];
  }

  async #turn(message: Body<"/v1/turn">): Promise<Turn> {
    const turn = await this.client.turn(message, this.#report);
    const wish = turn.consent.find(({ skill }) => !this.#declinedUpgrades.has(skill));
    if (turn.session || !wish) return turn;
    if (await this.#asker.supply(wish)) return this.client.turn(message, this.#report);
    if (turn.selection.primary?.skill === wish.skill) this.#declinedUpgrades.add(wish.skill);
    return turn;
  }

  async #converse(turn: Turn, files: string[]): Promise<void> {
    const system = [this.options.system, turn.instructions].filter(Boolean).join("\n\n");
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const answer = await this.model(system, this.history, [...turn.tools, ...workflowTool(turn)]);
      if (answer.text) await this.options.show({ kind: "text", text: answer.text });
      if (!answer.calls.length) return void (answer.text && this.history.push(answer));
      const [results, sessions]: [ToolResult[], string[]] = [[], []];
      for (const call of answer.calls) results.push(await this.#call(call, files, sessions));
      // Together, since a model's API refuses a call that has no result.
      this.history.push(answer, results);
      for (const id of sessions) await this.#follow(await this.user.session(id));
      if (sessions.length) return;
    }
    await this.options.show({ kind: "problem", text: this.#asker.say("That took too many steps.", "步骤过多，已停止。") });
  }

  async #call({ id, name, input }: ToolCall, files: string[], sessions: string[]): Promise<ToolResult> {
    try {
      // Not the model's id for the call, which some models use again.
      const { output, artifacts, session } = await this.#run(name, { input, caller: this.options.caller, files, idempotency_key: crypto.randomUUID() });
      if (session) sessions.push(session);
      for (const file of session ? [] : artifacts) await this.options.show({ kind: "file", text: file.name, file });
      const told = artifacts.length ? { output, files: artifacts.map((file) => file.handle) } : output;
      return { id, content: JSON.stringify(told), isError: false };
    } catch (error) {
      if (!(error instanceof SkillhostError)) throw error;
      // Without the details, which are for the person.
      return { id, content: JSON.stringify({ error: error.code, message: error.message }), isError: true };
    }
  }

  async #run(name: string, call: Body<"/v1/tools/{tool}/call">): Promise<Schemas["CallResult"]> {
    for (let prompts = 0, approvals: string[] = []; ; prompts++) {
      try {
        return await this.client.callTool(name, { ...call, approvals }, this.#report);
      } catch (error) {
        if (!(error instanceof SkillhostError && prompts < MAX_PROMPTS && (await this.#asker.lift(error)))) throw error;
        if (error.code === "approval_required") approvals = [...approvals, (error.details.request as Schemas["ApprovalRequest"]).id];
      }
    }
  }

  async #lift({ status, ask, problem }: Session): Promise<boolean> {
    return status === "waiting_user" && !ask && problem != null && this.#asker.lift(problem);
  }

  async #follow(session: Session): Promise<void> {
    // The host's worker goes on with it, and a notification brings what comes of that.
    if (await this.#lift(session)) return;
    this.history.push({ role: "assistant", text: this.#describe(session).text });
    await this.#showSession(session);
  }

  async #showSession(session: Session): Promise<void> {
    for (const file of session.artifacts.filter(({ handle }) => !this.#shown.has(session.id + handle))) {
      this.#shown.add(session.id + file.handle);
      await this.options.show({ kind: "file", text: file.name, file });
    }
    await this.options.show(this.#describe(session));
  }

  #describe({ failure, problem, ask, status, output }: Session): Event {
    const trouble = failure ?? problem;
    if (trouble) return { kind: "problem", text: trouble.message };
    if (ask) return { kind: "question", text: ask.text, choices: ask.choices ?? [] };
    if (status === "completed") return { kind: "text", text: output && typeof output === "string" ? output : JSON.stringify(output) };
    if (status === "cancelled") return { kind: "text", text: this.#asker.say("Cancelled.", "已取消。") };
    return { kind: "text", text: this.#asker.say("I will let you know.", "有结果后我会通知你。") };
  }

  readonly #report = ({ message, percent }: Schemas["ProgressReport"]): unknown => this.options.show({ kind: "progress", text: message, percent });
}

function workflowTool({ workflow, selection: { primary } }: Turn): Tool[] {
  if (!workflow || !primary) return [];
  const properties = { skill: { type: "string", enum: [primary.skill] }, input: workflow.input_schema };
  const description = "Start the workflow that suits the user's message. It asks the user for whatever else it needs.";
  return [{ name: "start_workflow", description, input_schema: { type: "object", properties, required: ["skill"] } }];
}
