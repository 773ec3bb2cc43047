// A chat server over WebSocket. It takes each user's word for their name, where yours signs them in.

import { on } from "node:events";
import Anthropic from "@anthropic-ai/sdk";
import { anthropicModel, Chat, Client, type Event, type Prompt } from "skillhost-client";
import { WebSocketServer, type WebSocket } from "ws";

const { SKILLHOST_URL = "", SKILLHOST_KEY = "", MODEL = "", PORT } = process.env;
const host = new Client(SKILLHOST_URL, SKILLHOST_KEY);
const model = anthropicModel(new Anthropic(), MODEL);
const chats = new Map<string, Chat>();

async function converse(socket: WebSocket): Promise<void> {
  const frames = on(socket, "message", { close: ["close"] });
  const receive = async () => String((await frames.next()).value?.[0] ?? null);
  const show = async (event: Event | Prompt): Promise<void> => {
    const frame = event.kind === "file" ? await chat.user.download(event.file) : JSON.stringify(event);
    await new Promise((resolve, reject) => socket.send(frame, (error) => (error ? reject(error) : resolve(null))));
  };
  const ask = (prompt: Prompt) => show(prompt).then(receive).then(JSON.parse);

  const user = await receive();
  const chat = new Chat(host, model, { caller: { user }, show, ask });
  chats.set(user, chat);
  for await (const [frame] of frames) {
    const message: { text: string; files: Record<string, string> } = JSON.parse(frame);
    const files = Object.entries(message.files).map(([name, data]) => chat.user.upload(name, Buffer.from(data, "base64")));
    await chat.send(message.text, await Promise.all(files));
  }
}

new WebSocketServer({ host: "127.0.0.1", port: Number(PORT) }).on("connection", (socket) => {
  converse(socket).catch(console.error).finally(() => socket.close());
});
await host.deliver(chats);
