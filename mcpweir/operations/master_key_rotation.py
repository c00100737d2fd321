"""Replace the master key. It can stop at any point, and running it again finishes the job."""

import fcntl
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Column, Connection

from mcpweir_authz.store import head
from mcpweir_core.errors import OperatorError, UnavailableError
from mcpweir_core.storage.master_key import Key, replace_key_file
from mcpweir_core.storage.postgresql import is_deadlock
from mcpweir_core.storage.sealed_columns import (
    FIRST,
    LAST,
    admit_only,
    follow_keys,
    reseal,
    sample_of,
    sealed_columns,
)
from mcpweir_core.storage.store import Store

T = TypeVar("T")

ADOPTION_SECONDS = 1.0  # for running servers to change over, so that none has a write refused
_TRIES = 5


def rotate_key_file(store: Store, path: Path) -> int:
    """Make a new key, unless the last one has yet to be put to use. Return how many values moved."""
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OperatorError("The master key is being rotated by another command.") from None
        store.master_key.look_again()
        if is_settled(store):
            replace_key_file(path)
            store.master_key.look_again()
        return settle(store)


def is_settled(store: Store) -> bool:
    """Whether the wanted key alone opens everything."""
    return {key.id for key in _keys_in_use(store)} == {store.master_key.wanted.id}


def settle(store: Store) -> int:
    """Move everything to the wanted key. Return how many values moved."""
    moved, (sealing, fading) = 0, _keys_in_use(store)
    if sealing.id != fading.id:
        moved += _finish(store, sealing)
    if sealing.id != (wanted := store.master_key.wanted).id:
        moved += _in_transaction(store, partial(_mark, store, FIRST, wanted, sealing))
        moved += _finish(store, wanted)
    return moved


def _finish(store: Store, key: Key) -> int:
    time.sleep(ADOPTION_SECONDS)
    _in_transaction(store, partial(_shut_out_others, store, key))
    moved = 0
    for column in sealed_columns():
        if column is not LAST:
            moved += _all_of(column, store, key, partial(_in_transaction, store))
    return moved + _in_transaction(store, partial(_mark, store, LAST, key, key))


def _mark(store: Store, column: Column[Any], key: Key, expected: Key, connection: Connection) -> int:
    """Move a column that tells servers which keys are in use, and have them look."""
    _take_the_turn(store, expected, [FIRST, LAST] if column is FIRST else [FIRST], connection)
    if column is FIRST:
        admit_only(connection, key, expected)
    moved = _all_of(column, store, key, lambda work: work(connection))
    follow_keys(connection, store.master_key)
    return moved


def _shut_out_others(store: Store, key: Key, connection: Connection) -> None:
    _take_the_turn(store, key, [FIRST], connection)
    admit_only(connection, key)


def _take_the_turn(store: Store, expected: Key, marks: list[Column[Any]], connection: Connection) -> None:
    head.advance(connection)
    follow_keys(connection, store.master_key)
    if any(store.master_key.key_of(sample_of(connection, each)).id != expected.id for each in marks):
        raise OperatorError("Another command has changed the master key meanwhile. Run this again.")


def _all_of(
    column: Column[Any], store: Store, key: Key, run: Callable[..., tuple[int, Sequence[Any]]]
) -> int:
    moved = 0
    after: Sequence[Any] = ()
    while True:
        count, after = run(partial(reseal, column=column, master_key=store.master_key, key=key, after=after))
        moved += count
        if not after:
            return moved


def _keys_in_use(store: Store) -> tuple[Key, Key]:
    with store.database.connection() as connection:
        follow_keys(connection, store.master_key)
        return store.master_key.sealing, store.master_key.key_of(sample_of(connection, LAST))


def _in_transaction(store: Store, work: Callable[[Connection], T], tries: int = _TRIES) -> T:
    try:
        with store.database.transaction() as connection:
            return work(connection)
    except UnavailableError as error:
        if tries == 1 or not is_deadlock(error.__cause__ or error):
            raise
    return _in_transaction(store, work, tries - 1)
