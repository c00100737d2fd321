"""Put a backup in place, in one transaction that also ends every token that was issued before it."""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, NamedTuple

from sqlalchemy import Connection, inspect

from mcpweir.config import Config
from mcpweir.operations.master_key_rotation import settle
from mcpweir.state import make_state_folder, master_key_of, open_state
from mcpweir_authz.store import head, rollback
from mcpweir_core.audit import reading, restoring
from mcpweir_core.errors import OperatorError, UnavailableError
from mcpweir_core.storage.database import Database
from mcpweir_core.storage.schema import metadata
from mcpweir_core.storage.snapshot import Snapshot

_UNDONE = (
    *("user.added", "user.changed", "user.removed", "client."),
    *("second_factor.added", "second_factor.removed", "handles."),
)


class Restored(NamedTuple):
    rows: int
    taken_at: str
    lost_records: int
    set_aside: list[Path]
    undone: list[str]


def restore(config: Config, stream: IO[bytes], *, overwrite: bool, by: str) -> Restored:
    snapshot, master_key = Snapshot(stream), master_key_of(config, create=False)
    make_state_folder(config)
    with _transaction(config) as connection:
        present = set(inspect(connection).get_table_names()) & {*metadata.tables, "alembic_version"}
        if present and not overwrite:
            raise OperatorError("The database is not empty. To replace all that it holds, add --overwrite.")
        reached = head.current(connection) if "head" in present else 0
        rows = snapshot.load(connection)
        rollback.end_all(connection, master_key, past=reached)
    taken_at = f"{datetime.fromtimestamp(snapshot.time, UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
    with contextlib.closing(open_state(config, create=False)) as store:
        with store.database.transaction() as connection:
            lost = restoring.forget_what_is_gone(store.audit, connection)
            aside = restoring.set_aside_foreign_chains(store.audit, connection)
        store.audit.note(
            "backup.restored", subject=taken_at, by=by, lost_records=lost, files_set_aside=len(aside)
        )
        settle(store)  # the backup may be from before the master key was replaced
    return Restored(rows, taken_at, lost, aside, _changes_since(config.audit_folder, taken_at))


@contextlib.contextmanager
def _transaction(config: Config) -> Iterator[Connection]:
    try:
        with (
            contextlib.closing(Database(config.database_url)) as database,
            database.transaction() as connection,
        ):
            yield connection
    except UnavailableError as error:
        if config.database_url.drivername != "sqlite":
            raise
        raise OperatorError(f"{error}. If it is damaged, move it and its -wal file away first.") from None


def _changes_since(folder: Path, taken_at: str) -> list[str]:
    """Those that must be made again."""
    changes = []
    try:
        for record in reading.records(folder):
            if record["event"].startswith(_UNDONE) and record["time"] > taken_at:
                changes.append(f"{record['event']} {record.get('subject') or record.get('name') or ''}")
    except OperatorError as error:
        changes.append(f"perhaps more, since {str(error).removeprefix(f'{folder}/')}")
    return changes
