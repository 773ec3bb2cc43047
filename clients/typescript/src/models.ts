// A language model as a chat sees it, and the shapes of the OpenAI and Anthropic SDKs.

/** What a model needs of a turn's tool. */
export interface Tool {
  name: string;
  description: string;
  input_schema: unknown;
}

/** Words that the model did not write: the user's, or a workflow's to the user. */
export interface Said {
  role: "user" | "assistant";
  text: string;
}

export interface ToolCall {
  id: string;
  name: string;
  /** An object, or its JSON text. */
  input: Record<string, unknown> | string;
}

export interface Answer {
  text: string;
  calls: ToolCall[];
  /** As the model's API gave it, to be sent back. */
  original?: unknown;
}

export interface ToolResult {
  id: string;
  content: string;
  isError: boolean;
}

export type Message = Said | Answer | ToolResult[];
export type Model = (system: string, history: readonly Message[], tools: readonly Tool[]) => Promise<Answer>;

type ObjectSchema = { type: "object"; [keyword: string]: unknown };
/** An SDK's resource. The request's type is left to the SDK, on which this package does not depend. */
type Resource = { create(request: never): unknown };

/** For `tools` of the Chat Completions API. */
export function openaiTools(tools: readonly Tool[]): { type: "function"; function: { name: string; description: string; parameters: ObjectSchema } }[] {
  return tools.map(({ name, description, input_schema }) => ({ type: "function", function: { name, description, parameters: input_schema as ObjectSchema } }));
}

/** For `tools` of the Messages API. */
export function anthropicTools(tools: readonly Tool[]): { name: string; description: string; input_schema: ObjectSchema }[] {
  return tools.map(({ name, description, input_schema }) => ({ name, description, input_schema: input_schema as ObjectSchema }));
}

function convert(message: Said | Answer): unknown {
  return "calls" in message ? message.original : { role: message.role, content: message.text };
}

interface Completion {
  choices: { message: { content: string | null; refusal?: string | null; tool_calls?: { id: string; function: { name: string; arguments: string } }[] } }[];
}

/** `openai` is the SDK's client. `options` go into each request. */
export function openaiModel(openai: { chat: { completions: Resource } }, model: string, options: object = {}): Model {
  return async (system, history, tools) => {
    const messages = history.flatMap((it) => (Array.isArray(it) ? it.map(({ id, content }) => ({ role: "tool", tool_call_id: id, content })) : convert(it)));
    if (system) messages.unshift({ role: "system", content: system });
    const request = { model, messages, tools: tools.length ? openaiTools(tools) : undefined, ...options };
    const { message } = ((await openai.chat.completions.create(request as never)) as Completion).choices[0];
    const calls = (message.tool_calls ?? []).map((it) => ({ id: it.id, name: it.function.name, input: it.function.arguments }));
    return { text: message.content ?? message.refusal ?? "", calls, original: message };
  };
}

type Block = { type: "text"; text: string } | ({ type: "tool_use" } & ToolCall);

/** `anthropic` is the SDK's client. `options` go into each request. */
export function anthropicModel(anthropic: { messages: Resource }, model: string, options: object = {}): Model {
  const result = ({ id, content, isError }: ToolResult) => ({ type: "tool_result", tool_use_id: id, content, is_error: isError });
  return async (system, history, tools) => {
    const messages = history.map((it) => (Array.isArray(it) ? { role: "user", content: it.map(result) } : convert(it)));
    const request = { model, max_tokens: 4096, system: system || undefined, messages, tools: tools.length ? anthropicTools(tools) : undefined, ...options };
    const { content } = (await anthropic.messages.create(request as never)) as { content: Block[] };
    const text = content.map((it) => (it.type === "text" ? it.text : "")).join("");
    return { text, calls: content.filter((it) => it.type === "tool_use"), original: { role: "assistant", content } };
  };
}
