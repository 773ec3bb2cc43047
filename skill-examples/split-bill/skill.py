"""Tools and a workflow in Python, over one store."""

from dataclasses import dataclass, field
from typing import Annotated

from skillhost import Error, Next, Store, ask, done, tool, workflow

Cents = Annotated[int, "In cents.", {"minimum": 1}]


@dataclass
class Payment:
    payer: str
    payee: str
    cents: int


@tool
def add_expense(payer: str, cents: Cents, shared_by: list[str]) -> dict[str, int]:
    """Note that one person paid for several. Returns what each is owed in all."""
    if not shared_by:
        raise Error("nobody", "name at least one person who shares it")
    store = Store()
    balances: dict[str, int] = store.get("balances", {})
    balances[payer] = balances.get(payer, 0) + cents
    share, left_over = divmod(cents, len(shared_by))
    for place, name in enumerate(shared_by):
        balances[name] = balances.get(name, 0) - share - (place < left_over)
    store.set("balances", balances)
    return balances


@tool(idempotency="safe")
def settle() -> list[Payment]:
    """List payments that would leave nobody owing anything."""
    balances, payments = Store().get("balances", {}), []
    while any(balances.values()):
        payer, payee = min(balances, key=balances.get), max(balances, key=balances.get)
        payments.append(Payment(payer, payee, min(-balances[payer], balances[payee])))
        balances[payer] += payments[-1].cents
        balances[payee] -= payments[-1].cents
    return payments


@workflow
@dataclass
class Dinner:
    """Asks what `add_expense` needs. The first to be named has paid."""

    guests: list[str] = field(default_factory=list)

    def start(self) -> Next[list[Payment]]:
        return ask("Who was there? Start with whoever paid.", self.named)

    def named(self, names: str) -> Next[list[Payment]]:
        self.guests = [name.strip() for name in names.split(",") if name.strip()]
        if len(self.guests) < 2:
            raise Error("invalid_input", "name two or more, with commas between them")
        return ask("How much was it, in cents?", self.paid)

    def paid(self, cents: Cents) -> Next[list[Payment]]:
        add_expense(self.guests[0], cents, self.guests)
        return done(settle())
