// Asking the person for what a skill lacks. No model sees these questions or their answers.

import { SkillhostError, type Schemas, type User } from "./client.js";

/** A question for the user alone. Answer `secret` and `endpoint` with a text, and the others with true to go on. */
export type Prompt = { skill: string; text: string } & (
  | { kind: "consent" | "secret" | "endpoint" }
  /** Answer once the user says that they have finished at the link. */
  | { kind: "sign_in"; url: string }
  /** The request has the whole input, which the text may shorten. */
  | { kind: "approval"; request: Schemas["ApprovalRequest"] }
);
export type Ask = (prompt: Prompt) => Promise<unknown>;
/** One of a turn's `consent`, or a refusal's details. */
type Lack = Partial<Schemas["Suggestion"]> & { skill: string };

export class Asker {
  readonly #inGroup: boolean;
  readonly #isChinese: boolean;

  constructor(private user: User, caller: Schemas["InCaller"], private ask: Ask) {
    this.#inGroup = caller.group != null || caller.scene === "group_chat";
    this.#isChinese = /^zh/i.test(caller.locale ?? "");
  }

  say(english: string, chinese: string): string {
    return this.#isChinese ? chinese : english;
  }

  /** Whether the user has given what the refusal asks for. */
  async lift({ code, details }: Schemas["Error"]): Promise<boolean> {
    if (code === "approval_required") return this.#approve(details.request as Schemas["ApprovalRequest"]);
    return ["permission_required", "secret_required", "endpoint_required"].includes(code) && this.supply(details as Lack);
  }

  async #approve(request: Schemas["ApprovalRequest"]): Promise<boolean> {
    const text = this.say(`Run ${request.summary}?`, `是否运行 ${request.summary}？`);
    const agrees = (await this.ask({ kind: "approval", skill: request.skill, text, request })) === true;
    await this.user[agrees ? "approve" : "deny"](request.id);
    return agrees;
  }

  async supply({ skill, missing = [], sentences = [], fields = [], endpoints = [] }: Lack): Promise<boolean> {
    if (missing.length && !(await this.#consent(skill, missing, sentences))) return false;
    for (const [place, field] of fields.entries()) {
      if (!(await this.#fill(skill, field, place < endpoints.length))) return false;
    }
    return missing.length + fields.length > 0;
  }

  async #consent(skill: string, missing: string[], sentences: Schemas["Sentence"][]): Promise<boolean> {
    const where = this.#inGroup ? this.say(", in group chats too", "（包括在群聊中）") : "";
    const question = this.say(`May ${skill} do the following${where}?`, `是否允许 ${skill} 执行以下操作${where}？`);
    const text = [question, ...sentences.map(({ en, zh }) => this.say(en, zh))].join("\n");
    if ((await this.ask({ kind: "consent", skill, text })) !== true) return false;
    try {
      await this.user.consent(skill, missing, { inGroups: this.#inGroup });
      return true;
    } catch (error) {
      // Only an admin can grant one of them.
      if (error instanceof SkillhostError && error.code === "denied") return false;
      throw error;
    }
  }

  async #fill(skill: string, { name, label, help, sign_in_url: url }: Schemas["FormField"], isEndpoint: boolean): Promise<boolean> {
    if (url) {
      const text = this.say(`${skill} needs you to connect an account.`, `${skill} 需要你连接一个账号。`);
      return (await this.ask({ kind: "sign_in", skill, text, url })) === true;
    }
    const text = this.say(`${skill} needs this: `, `${skill} 需要：`) + [label, help].filter(Boolean).join("\n");
    const value = await this.ask({ kind: isEndpoint ? "endpoint" : "secret", skill, text });
    if (typeof value !== "string" || !value.trim()) return false;
    await this.user[isEndpoint ? "setEndpoint" : "setSecret"](skill, name, value);
    return true;
  }
}
