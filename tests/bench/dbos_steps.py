"""Prints how many steps a second DBOS Transact runs, each of which adds to a user's counter exactly once.

Its arguments are the URL of an empty PostgreSQL database, the number of clients, and the steps in a workflow.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS, SQLAlchemyDatasource
from sqlalchemy import text

URL = sys.argv[1].replace("postgres://", "postgresql://")
CLIENTS, STEPS = int(sys.argv[2]), int(sys.argv[3])
SECONDS = 6

DBOS(config={"name": "bench", "system_database_url": URL, "log_level": "ERROR"})
database = SQLAlchemyDatasource.create(URL)


@database.transaction(isolation_level="READ COMMITTED")
def create_table() -> None:
    database.sql_session().execute(text("CREATE TABLE counters (owner BIGINT PRIMARY KEY, n BIGINT NOT NULL)"))


@database.transaction(isolation_level="READ COMMITTED")
def increment(owner: int) -> None:
    upsert = "INSERT INTO counters VALUES (:owner, 1) ON CONFLICT (owner) DO UPDATE SET n = counters.n + 1"
    database.sql_session().execute(text(upsert), {"owner": owner})


@DBOS.workflow()
def count(owner: int) -> None:
    for _ in range(STEPS):
        increment(owner)


def client(owner: int, end: float) -> int:
    steps = 0
    while time.monotonic() < end:
        count(owner)
        steps += STEPS
    return steps


DBOS.launch()
create_table()
count(0)
start = time.monotonic()
with ThreadPoolExecutor(CLIENTS) as pool:
    total = sum(pool.map(client, range(CLIENTS), [start + SECONDS] * CLIENTS))
print(total / (time.monotonic() - start))
DBOS.destroy()
