"""One user's placeholders. The database has them in sealed batches, and each worker follows those."""

import json
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import Connection, text

from mcpweir_core.storage.master_key import MasterKey
from mcpweir_policies.private.lexicon import Lexicon, is_elusive
from mcpweir_policies.private.values import MAX_CHARACTERS, UninspectableError, Value

MAX_VALUES = 50_000
_FORMAT = 1
_RENEWED_AFTER = 0.25  # of its lifetime, so that showing a value again seldom needs a write

_READ = text(
    "SELECT id, sequence, sealed_values, expires_at FROM placeholders "
    "WHERE user_id = :user AND sequence > :after AND expires_at > :now ORDER BY sequence"
)
_ADD = text(
    "INSERT INTO placeholders (id, user_id, sequence, sealed_values, expires_at) "
    "VALUES (:id, :user, :sequence, :sealed, :expires_at)"
)
_DROP = text("DELETE FROM placeholders WHERE user_id = :user AND sequence <= :until")
# A row that is not there cannot be locked, so this makes it first.
_CLAIM = text(
    "INSERT INTO placeholder_numbers (user_id, sequence, numbers) VALUES (:user, 0, '{}') "
    "ON CONFLICT (user_id) DO UPDATE SET user_id = :user RETURNING sequence, numbers"
)
_COUNT = text("UPDATE placeholder_numbers SET sequence = :sequence, numbers = :numbers WHERE user_id = :user")


class _Batch(NamedTuple):
    sequence: int
    expires_at: float
    values: dict[str, Value]  # by their names, such as EMAIL_1
    characters: int
    dropped_until: int  # the batches up to this one made room for it


class Table:
    """`follow` before each use. A number is never given out twice, however long ago its value expired."""

    def __init__(self, user: str, master_key: MasterKey) -> None:
        self.lexicon = Lexicon()
        self._user, self._master_key = user, master_key
        self._lock = threading.Lock()
        self._batches: deque[_Batch] = deque()
        self._latest: dict[str, _Batch] = {}  # by name
        self._names: dict[tuple[str, str], str] = {}
        self._sequence = self._count = self._characters = 0

    @property
    def weight(self) -> int:
        """Roughly the bytes that it takes."""
        return 1000 * (1 + self._count) + 4 * self._characters

    def follow(self, connection: Connection) -> None:
        """Only on a connection that sees nothing uncommitted."""
        batches, now = self._read(connection, self._sequence), time.time()
        with self._lock:
            for batch in batches:
                if batch.sequence > self._sequence:
                    self._take_in(batch)
            until = max((each.dropped_until for each in batches), default=0)
            while self._batches and (
                self._batches[0].sequence <= until or self._batches[0].expires_at <= now
            ):
                self._forget(self._batches.popleft())

    def value_of(self, name: str) -> Value | None:
        batch = self._latest.get(name)
        return batch.values[name] if batch and batch.expires_at > time.time() else None

    def elusive_values(self) -> list[Value]:
        with self._lock:
            values = [batch.values[name] for name, batch in self._latest.items()]
        return list(filter(is_elusive, values))

    def lasting_names(self, values: Iterable[Value], lifetime: float) -> dict[tuple[str, str], str]:
        """Of the values that have a name, and need no renewal."""
        deadline = time.time() + lifetime * (1 - _RENEWED_AFTER)
        named = ((each.key, self._names.get(each.key, "")) for each in values)
        return {
            key: name
            for key, name in named
            if (batch := self._latest.get(name)) and batch.expires_at > deadline
        }

    def name(
        self, connection: Connection, values: Sequence[Value], lifetime: float
    ) -> dict[tuple[str, str], str]:
        """Give each value a name. Nothing is kept in memory yet, since the transaction may still fail."""
        if len(values) > MAX_VALUES or _size(values) > MAX_CHARACTERS:
            raise UninspectableError(
                f"it exceeds the limit of {MAX_VALUES:,} private values or 8 MiB of them"
            )
        sequence, stored = connection.execute(_CLAIM, {"user": self._user}).one()
        numbers, now = json.loads(stored), time.time()
        with self._lock:
            unseen = self._read(connection, self._sequence)
            recent = {value.key: name for batch in unseen for name, value in batch.values.items()}
            until = self._room_for(unseen, values)
            # If older batches go, the values that stood in them must be written anew.
            is_dropping = until or any(each.dropped_until for each in unseen)
            lasting = {} if is_dropping else self.lasting_names(values, lifetime)
            written = [each for each in values if each.key not in lasting]
            names = {each.key: recent.get(each.key) or self._living_name(each) for each in values}
        for value in (each for each in values if not names[each.key]):
            numbers[value.label] = numbers.get(value.label, 0) + 1
            names[value.key] = f"{value.label}_{numbers[value.label]}"
        # It rises even past a restored backup, so that workers which stayed up see the batch.
        sequence = max(sequence + 1, int(now * 1000))
        row = {"user": self._user, "sequence": sequence, "id": f"{self._user} {sequence}"}
        content = [_FORMAT, until, {names[each.key]: each for each in written}]
        sealed = self._master_key.seal_json(content, f"placeholders {row['id']}")
        connection.execute(_ADD, row | {"sealed": sealed, "expires_at": now + lifetime})
        connection.execute(_COUNT, row | {"numbers": json.dumps(numbers)})
        if until:
            connection.execute(_DROP, row | {"until": until})
        return names

    def _living_name(self, value: Value) -> str:
        name = self._names.get(value.key, "")
        return name if self.value_of(name) else ""

    def _room_for(self, unseen: list[_Batch], values: Sequence[Value]) -> int:
        """The sequence of the last batch that has to go, or 0."""
        count = self._count + sum(len(each.values) for each in unseen) + len(values)
        characters = self._characters + sum(each.characters for each in unseen) + _size(values)
        until = 0
        for batch in chain(self._batches, unseen):
            if count <= MAX_VALUES and characters <= MAX_CHARACTERS:
                break
            count, characters, until = (
                count - len(batch.values),
                characters - batch.characters,
                batch.sequence,
            )
        return until

    def _read(self, connection: Connection, after: int) -> list[_Batch]:
        rows = connection.execute(_READ, {"user": self._user, "after": after, "now": time.time()})
        return [self._opened(row) for row in rows]

    def _opened(self, row: Any) -> _Batch:
        # The purpose is rebuilt from the user, so a batch that was moved to another does not open.
        purpose = f"placeholders {self._user} {row.sequence}"
        _, until, stored = self._master_key.unseal_json(row.sealed_values, purpose)
        values = {name: Value(*each) for name, each in stored.items()}
        return _Batch(row.sequence, row.expires_at, values, _size(values.values()), until)

    def _take_in(self, batch: _Batch) -> None:
        for name, value in batch.values.items():
            if (earlier := self._latest.get(name)) and earlier.values[name].key != value.key:
                self._names.pop(earlier.values[name].key, None)
            self._latest[name], self._names[value.key] = batch, name
            self.lexicon.add(value)
        self._batches.append(batch)
        self._sequence = batch.sequence
        self._count += len(batch.values)
        self._characters += batch.characters

    def _forget(self, batch: _Batch) -> None:
        for name, value in batch.values.items():
            if self._latest.get(name) is batch:
                del self._latest[name]
                if self._names.get(value.key) == name:
                    del self._names[value.key]
                    self.lexicon.remove(value)
        self._count -= len(batch.values)
        self._characters -= batch.characters


def _size(values: Iterable[Value]) -> int:
    return sum(len(each.text) for each in values)
