"""What the admin's page shows of decisions. Each worker copies its share to the database."""

import time
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from mcpweir_core.durations import DAY, HOUR
from mcpweir_core.encoding import new_id
from mcpweir_core.storage.database import Database, upsert
from mcpweir_core.storage.schema import decision_counts, recent_decisions

SHOWN = 30
OUTCOMES = ("allowed", "asked", "denied")
_HOURS = DAY // HOUR


class Summary(NamedTuple):
    time: float
    outcome: str
    caller: str
    server: str
    target: str
    rules: list[str]


class DecisionBoard:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._id = new_id()
        self._counts: Counter[str] = Counter()
        self._recent: deque[tuple[float, str, Mapping[str, Any]]] = deque(maxlen=SHOWN)

    def observe(self, event: str, record: Mapping[str, Any]) -> None:
        if event == "call":
            outcome = (
                "allowed" if "forwarded" in record else "asked" if record["effect"] == "ask" else "denied"
            )
            self._counts[outcome] += 1
            self._recent.append((time.time(), outcome, record))

    async def flush(self) -> None:
        if not self._counts:
            return
        counts, self._counts = self._counts, Counter()
        summaries = [
            Summary(at, outcome, record["name"], record["server"], record["target"], list(record["rules"]))
            for at, outcome, record in self._recent
        ]
        await self._database.write(self._store, counts, summaries)

    def _store(self, connection: Connection, counts: Counter[str], summaries: list[Summary]) -> None:
        now = time.time()
        connection.execute(
            upsert(connection, decision_counts)
            .values(hour=int(now // HOUR), expires_at=now + DAY, **{name: counts[name] for name in OUTCOMES})
            .on_conflict_do_update(
                index_elements=["hour"],
                set_={name: decision_counts.c[name] + counts[name] for name in OUTCOMES},
            )
        )
        row = {"summaries": summaries, "expires_at": now + DAY}
        connection.execute(
            upsert(connection, recent_decisions)
            .values(id=self._id, **row)
            .on_conflict_do_update(index_elements=["id"], set_=row)
        )


def recent(connection: Connection) -> list[Summary]:
    rows = select(recent_decisions.c.summaries).order_by(recent_decisions.c.expires_at.desc()).limit(SHOWN)
    return sorted((Summary(*each) for row in connection.scalars(rows) for each in row), reverse=True)[:SHOWN]


def by_hour(connection: Connection) -> dict[int, tuple[int, ...]]:
    """The counts of the last day, under the hour of the day in UTC, oldest first."""
    first = int(time.time() // HOUR) - _HOURS + 1
    rows = {
        row.hour: row
        for row in connection.execute(select(decision_counts).where(decision_counts.c.hour >= first))
    }
    return {
        hour % _HOURS: tuple(getattr(rows.get(hour), name, 0) for name in OUTCOMES)
        for hour in range(first, first + _HOURS)
    }
