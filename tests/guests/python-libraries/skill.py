import asyncio
import json
import logging
import os
import tempfile
import urllib.request
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import httpx
import pydantic
import requests
from skillhost import tool

logging.basicConfig(level=logging.WARNING)
logging.getLogger("guest").warning("loading")
asyncio.run(asyncio.sleep(0.01))
URL = "https://api.example.com/echo"


async def with_async_httpx(body):
    async with httpx.AsyncClient() as client:
        return (await client.post(URL, content=body)).json()


CLIENTS = {
    "requests": lambda body: requests.post(URL, data=body).json(),
    "urllib": lambda body: json.load(urllib.request.urlopen(URL, body)),
    "httpx": lambda body: httpx.post(URL, content=body).json(),
    "async": lambda body: asyncio.run(with_async_httpx(body)),
}


@tool
def send(client: str, catch: bool = False, bug: bool = False):
    """For a test."""
    try:
        return CLIENTS[client](client.encode())
    except OSError:
        if catch:
            return "caught"
        if bug:
            return {}["bug"]
        raise


@tool
def zones():
    """For a test."""
    times = (datetime.fromisoformat(f"2027-{month}-01T12:00Z") for month in ("01", "07"))
    return [time.astimezone(ZoneInfo("America/New_York")).isoformat() for time in times]


@tool
def late():
    """For a test."""
    import later
    import yaml

    logging.getLogger("guest").warning("called")
    return [later.WORD, yaml.safe_load("a: [1]"), "中".encode("gbk").hex()]


@tool
def files():
    """For a test."""
    before = os.listdir("/tmp")
    with tempfile.NamedTemporaryFile("w+", delete=False) as file:
        file.write("kept")
    return [before, Path(file.name).read_text(), Path("data/rates.csv").read_text(), sorted(os.listdir("/skill"))]


@tool
def write(path: str, megabytes: int):
    """For a test."""
    with open(path, "wb") as file:
        file.writelines(bytes(1 << 20) for _ in range(megabytes))


class Line(pydantic.BaseModel):
    count: int = pydantic.Field(ge=1)
    note: str | None = None


class Order(pydantic.BaseModel):
    lines: list[Line]

    @pydantic.validator("lines")
    def some(cls, lines):
        assert lines, "an order needs a line"
        return lines


@tool
def first(order: Order) -> Line:
    """For a test."""
    return order.lines[0]
