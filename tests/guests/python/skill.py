"""Uses all of the helper module."""

import contextlib
import csv
import io
import random
import time
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import NotRequired, TypedDict
from uuid import UUID

import skillhost as host
from skillhost import Next, tool


@tool
def data():
    """Use the stores and the files."""
    store, folder = host.Store(), host.Folder()
    store.set("a/1", {"é": [1]})
    folder.write("copy", host.attachments()["in.txt"] + folder.read("old"))
    return [
        *[store.get("old"), store.increment("a/2", 2), store.compare_and_swap("a/2", 2, 3), store.keys("a/")],
        *[
            store.delete("old"),
            store.get("old"),
            host.Store("shared").get("all"),
            folder.remove("old"),
            folder.sizes()["copy"],
        ],
    ]


@tool(hidden=True)
def batches():
    """Use many keys, a migration, transactions and an endpoint."""
    store = host.Store().migrate(lambda old: old.set("moved", old.get("old")))
    store.set_many({f"row/{n:04}": n for n in range(1200)})
    store.delete_many(f"row/{n:04}" for n in range(1, 1199))
    with contextlib.suppress(ZeroDivisionError):
        store.transaction(lambda view: [view.set("lost", 1), 1 / 0])
    total = store.transaction(lambda view: view.increment("row/1199"))
    some = store.get_many(["row/0000", "lost"])
    return [list(store.scan("row/").items()), [some.get("row/0000"), some.get("lost")], total, host.endpoint("wiki")]


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


class Order(TypedDict):
    id: UUID
    days: tuple[date, ...]
    line: tuple[Size, Decimal]
    at: NotRequired[datetime | None]


@tool
def typed(order: Order) -> Order:
    """Use each value as its type."""
    size, price = order["line"]
    days = tuple(day + timedelta(days=1) for day in order["days"])
    at = order.get("at") and order["at"] + timedelta(hours=1)
    return {"id": UUID(int=order["id"].int + 1), "days": days, "line": (Size[size.name], price * 3), "at": at}


@tool
def rows():
    """Count the rows of the attached table."""
    return len(list(csv.DictReader(io.StringIO(host.attachments()["a.csv"].decode()))))


@tool
def others():
    """Use the model, a skill and the server."""
    host.put_artifact("out.txt", "text/plain", host.complete([("user", "Hi")], 10))
    words = host.call_skill("examples/text-stats", "stats", text="a b")["words"]
    return [words, host.call_host("mail", to="ann"), host.context()["config"]["n"], time.gmtime().tm_year]


@tool
def send(url: str, size: int = 0):
    """Send a request."""
    return host.request("POST", url, json={"text": "x" * size}).json()


@tool
def later():
    """Schedule a ring."""
    host.schedule("one", "ring", {"text": "Ring"}, cron="@daily")
    host.schedule("two", "ring", {"text": "No"}, cron="@daily")
    return [host.cancel_schedule("two"), host.schedules()]


@tool
def ring(text: str):
    """Notify, once."""
    return host.notify(text, once="ring")


@tool
def dice():
    """Say whether the random numbers differ from the last call's."""
    store, number = host.Store(), random.random()
    differs = store.get("last") != number
    store.set("last", number)
    return differs


@tool
def crash():
    """Fail."""
    print("about to")
    raise ValueError("on purpose")


@host.workflow
@dataclass
class Flow:
    url: str = ""

    def start(self, url: str) -> Next:
        self.url = url
        return host.goto(self.nap)

    def nap(self) -> Next:
        return host.sleep(timedelta(days=1), self.end)

    def end(self) -> Next:
        return host.done(send(self.url))
