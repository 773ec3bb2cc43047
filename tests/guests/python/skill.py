"""Uses all of the helper module."""

import random
import time
from dataclasses import dataclass
from datetime import timedelta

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
