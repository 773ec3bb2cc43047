export { Chat, type ChatOptions, type Event } from "./chat.js";
export { Client, SkillhostError, User, type Body, type Schemas } from "./client.js";
export type { Prompt } from "./consent.js";
export * from "./models.js";
export type { paths } from "./schema.js";
