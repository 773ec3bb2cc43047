"""A chat server over WebSocket. It takes each user's word for their name, where yours signs them in."""

import asyncio
import base64
import json
from os import environ

from openai import AsyncOpenAI
from skillhost_client import Chat, Client, Event, Prompt, openai_model
from websockets.asyncio.server import ServerConnection, serve

host, model = Client(environ["SKILLHOST_URL"], environ["SKILLHOST_KEY"]), openai_model(AsyncOpenAI(), environ["MODEL"])
chats: dict[str, Chat] = {}


async def converse(socket: ServerConnection) -> None:
    async def show(event: Event | Prompt) -> None:
        await socket.send(await chat.user.download(event["file"]) if event["kind"] == "file" else json.dumps(event))

    async def ask(prompt: Prompt) -> object:
        await show(prompt)
        return json.loads(await socket.recv())

    user = str(await socket.recv())
    chat = chats[user] = Chat(host, model, {"user": user}, show, ask)
    async for frame in socket:
        message = json.loads(frame)
        files = [await chat.user.upload(name, base64.b64decode(data)) for name, data in message["files"].items()]
        await chat.send(message["text"], files)


async def main() -> None:
    async with serve(converse, "127.0.0.1", int(environ["PORT"])):
        await host.deliver(chats)


asyncio.run(main())
