"""Who owns each handle. The database holds a keyed hash of it, and never the handle itself."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Row, delete, func, insert, or_, select, update

from mcpweir_core.durations import DAY
from mcpweir_core.storage.database import take_turns
from mcpweir_core.storage.schema import handles
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_policies.shields.listing import Handle
from mcpweir_policies.shields.section import HandleKind
from mcpweir_policies.shields.spellings import NOT_A_HANDLE, family_of

# claimed: a name whose creation is under way. doubtful: its deletion was sent, and may have happened.
CLAIMED, OWNED, DOUBTFUL = "claimed", "owned", "doubtful"

_CLAIM_SECONDS = DAY
_BATCH = 500


class Stamp(NamedTuple):
    """Tells one object from a later one with the same handle."""

    key: str
    minted_at: float


class TakenError(Exception):
    def __init__(self, kind: str) -> None:
        self.kind = kind


class Owners:
    def __init__(
        self,
        mac: Callable[..., str],
        kinds: Mapping[str, HandleKind],
        server: str,
        caller: Caller,
        space: str,
        process: str = "",
    ) -> None:
        """`space` names the user, where each has a process and so handles of their own."""
        self.kinds = kinds
        self._mac = mac
        self.server = server
        self._server = server.lower()
        self._process = process
        self._caller = caller
        self._space = space

    def usable(self, connection: Connection, wanted: Collection[Handle]) -> dict[Handle, Stamp]:
        keys = {self._key(each): each for each in wanted}
        return {
            keys[row.key]: Stamp(row.key, row.minted_at)
            for row in _rows(connection, handles.c.key, keys)
            if row.state != CLAIMED and _is_live(row.ends_at) and self._may_use(row)
        }

    def lock(self, connection: Connection) -> None:
        take_turns(connection, f"handles {self._server} {self._space}")

    def claim(self, connection: Connection, names: Collection[Handle]) -> list[Stamp]:
        """Before a call that creates them. Raises if one is, or may be taken for, someone else's."""
        known = self._free(connection, names)
        new = [each for each in names if self._key(each) not in known]
        expiry = {"state": CLAIMED, "expires_at": time.time() + _CLAIM_SECONDS}
        return self._put(connection, [self._row(each) | expiry for each in new])

    def mint(self, connection: Connection, minted: Collection[Handle], parents: Mapping[str, str]) -> None:
        """Raises rather than mint over a live owner. `parents` has a key for each kind."""
        self._forget_former_children(connection, minted)
        known = self._free(connection, minted)
        rows = [
            self._row(each) | {"parent": parents.get(self.kinds[each[0]].released_with or "")}
            for each in minted
            if (row := known.get(self._key(each))) is None or row.state != OWNED or not _is_live(row.ends_at)
        ]
        self._put(connection, rows)

    def adopt(
        self, connection: Connection, adopted: Collection[Handle], groups: Sequence[str], *, takes_over: bool
    ) -> None:
        self.lock(connection)
        if not takes_over:
            self._free(connection, adopted)
        self._put(connection, [self._row(each) | {"shared_with": list(groups)} for each in adopted])

    def forget(self, connection: Connection, forgotten: Collection[Handle]) -> int:
        rows = list(_rows(connection, handles.c.key, [self._key(each) for each in forgotten]))
        self.release(connection, [Stamp(row.key, row.minted_at) for row in rows], (CLAIMED, OWNED, DOUBTFUL))
        return len(rows)

    def forget_all(self, connection: Connection, kind: str) -> int:
        of_kind = delete(handles).where(handles.c.server == self._server, handles.c.kind == kind)
        return connection.execute(of_kind).rowcount

    def mark(self, connection: Connection, stamps: Collection[Stamp], was: str, state: str) -> list[Stamp]:
        """Returns those that it changed."""
        changed, times = self._current(connection, stamps, (was,)), dict(stamps)
        for keys in _batches(changed):
            connection.execute(update(handles).where(handles.c.key.in_(keys)).values(state=state))
        return [Stamp(key, times[key]) for key in changed]

    def release(self, connection: Connection, stamps: Collection[Stamp], states: Sequence[str]) -> None:
        released = self._current(connection, stamps, states)
        _delete(connection, released)
        _delete_below(connection, released)

    def key_of_each_kind(self, found: Collection[Handle]) -> dict[str, str]:
        """Of the kinds of which there is just one."""
        counts = Counter(kind for kind, _ in found)
        return {each[0]: self._key(each) for each in found if counts[each[0]] == 1}

    def _forget_former_children(self, connection: Connection, minted: Collection[Handle]) -> None:
        """An issued handle that comes again names a new object."""
        parents = {kind.released_with for kind in self.kinds.values()}
        keys = {
            self._key(each) for each in minted if each[0] in parents and not self.kinds[each[0]].is_chosen
        }
        rows = _rows(connection, handles.c.key, keys)
        _delete_below(
            connection, keys - {row.key for row in rows if row.state == OWNED and _is_live(row.ends_at)}
        )

    def _current(self, connection: Connection, stamps: Collection[Stamp], states: Sequence[str]) -> list[str]:
        times = dict(stamps)
        rows = _rows(connection, handles.c.key, times)
        return [row.key for row in rows if row.minted_at == times[row.key] and row.state in states]

    def _free(self, connection: Connection, wanted: Collection[Handle]) -> dict[str, Row[Any]]:
        """The rows that stand in their place, all of which the caller may use or replace."""
        for kind in (kind for kind, text in wanted if text == NOT_A_HANDLE):
            raise TakenError(kind)
        families = [self._family(each) for each in wanted if self.kinds[each[0]].is_chosen]
        rows = [
            *_rows(connection, handles.c.key, [self._key(each) for each in wanted]),
            *_rows(connection, handles.c.family, families),
        ]
        for row in (each for each in rows if _is_live(each.expires_at)):
            # A server that issues a handle anew shows that the doubtful deletion has happened.
            is_free = row.state == DOUBTFUL and not self.kinds[row.kind].is_chosen
            is_shared = row.state != CLAIMED and _is_live(row.ends_at) and self._may_use(row)
            if not (is_free or is_shared or row.owner == self._caller.id):
                raise TakenError(row.kind)
        return {row.key: row for row in rows if _is_live(row.expires_at)}

    def _may_use(self, row: Row[Any]) -> bool:
        if row.owner == self._caller.id:
            return True
        groups = {*row.shared_with, *set(row.owner_groups).intersection(self.kinds[row.kind].shared_within)}
        return not groups.isdisjoint(self._caller.groups)

    def _row(self, handle: Handle) -> dict[str, Any]:
        kind, now = self.kinds[handle[0]], time.time()
        ends_at = kind.expires_after and now + kind.expires_after
        return {
            "key": self._key(handle),
            "family": self._family(handle) if kind.is_chosen else None,
            "parent": None,
            "server": self._server,
            "kind": kind.id,
            "owner": self._caller.id,
            "owner_groups": list(self._caller.groups),
            "shared_with": [],
            "state": OWNED,
            "minted_at": now,
            "ends_at": ends_at,
            # The object outlasts its handle. Whoever could claim its name would get it.
            "expires_at": None if kind.is_chosen else ends_at,
        }

    def _put(self, connection: Connection, rows: list[dict[str, Any]]) -> list[Stamp]:
        _delete(connection, [row["key"] for row in rows])
        if rows:
            connection.execute(insert(handles), rows)
        return [Stamp(row["key"], row["minted_at"]) for row in rows]

    def _key(self, handle: Handle) -> str:
        return self._mac("handle", *self._scope(handle[0]), handle[1])

    def _family(self, handle: Handle) -> str:
        return self._mac("handle family", *self._scope(handle[0]), family_of(handle[1]))

    def _scope(self, kind: str) -> tuple[str, ...]:
        return self._server, self._space, kind, self._process if self.kinds[kind].ends_with_process else ""


def census(connection: Connection) -> list[dict[str, object]]:
    keys = (handles.c.server, handles.c.kind, handles.c.owner)
    live = select(*keys, func.count().label("handles")).where(
        handles.c.state != CLAIMED, or_(handles.c.ends_at.is_(None), handles.c.ends_at > time.time())
    )
    return [dict(row) for row in connection.execute(live.group_by(*keys).order_by(*keys)).mappings()]


def _is_live(until: float | None) -> bool:
    return until is None or until > time.time()


def _batches(keys: Collection[str]) -> Iterator[list[str]]:
    listed = list(keys)
    return (listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH))


def _delete(connection: Connection, keys: Collection[str]) -> None:
    for batch in _batches(keys):
        connection.execute(delete(handles).where(handles.c.key.in_(batch)))


def _delete_below(connection: Connection, level: Collection[str]) -> None:
    while level := [row.key for row in _rows(connection, handles.c.parent, level)]:
        _delete(connection, level)


def _rows(connection: Connection, column: Column[Any], values: Collection[str]) -> Iterator[Row[Any]]:
    for batch in _batches(values):
        yield from connection.execute(select(handles).where(column.in_(batch))).all()
