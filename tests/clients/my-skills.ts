// Uses a user's page through the TypeScript client, and prints what it saw. The tools' shapes must fit the SDKs' types.

import type Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { anthropicTools, Client, openaiModel, openaiTools, SkillhostError } from "skillhost-client";

const host = new Client(process.argv[2], process.argv[3]);
const ann = host.user("ann");

const { data: turn } = await host.api.POST("/v1/turn", { body: { text: "hello", caller: { user: "ann" } } });
openaiTools(turn!.tools) satisfies OpenAI.ChatCompletionTool[];
anthropicTools(turn!.tools) satisfies Anthropic.Tool[];
const model = openaiModel(new OpenAI(), "scripted");
const { text } = await model("Be brief.", [{ role: "user", text: "hello" }], turn!.tools);

await ann.setEnabled("examples/notes", false);
const [found] = await ann.skills("notes");
await ann.saveOwnSkill("haiku", { description: "Writes a haiku.", instructions: "Three lines." });
const written = (await ann.ownSkills()).map(({ id }) => id.split("/")[1]);
const archive = Buffer.from(await ann.export());
await ann.deleteOwnSkill("haiku");
const seen = {
  model: text,
  found: [found.id, found.enabled],
  accounts: (await ann.access()).accounts.map(({ name }) => name).sort(),
  own: [written, await ann.ownSkills()],
  exported: archive.includes("Three lines."),
  refusal: await ann.deleteOwnSkill("..").catch((error: SkillhostError) => error.code),
  hook: await ann.setWebhook("acme/probe", "push"),
};
console.log(JSON.stringify(seen));
