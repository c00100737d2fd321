"""Move every sealed column to another master key, while servers use them.

The signing keys move first and the head's MAC key last. So those two show which keys are in use.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, Connection, bindparam, select, tuple_, update

from mcpweir_core.errors import OperatorError
from mcpweir_core.storage import schema
from mcpweir_core.storage.master_key import Key, MasterKey, Sealed

FIRST, LAST = schema.signing_keys.c.sealed_key, schema.head.c.sealed_mac_key
BATCH = 200

_POSTGRESQL_REFUSAL = """
CREATE OR REPLACE FUNCTION mcpweir_refuse_seal() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE EXCEPTION 'the master key has been replaced'; END $$
"""


def sealed_columns() -> list[Column[Any]]:
    return [each for table in schema.metadata.sorted_tables for each in table.c if "purpose" in each.info]


def follow_keys(connection: Connection, master_key: MasterKey) -> None:
    """Raise OperatorError if this process lacks a key that is in use."""
    master_key.follow(sample_of(connection, FIRST), sample_of(connection, LAST))


def sample_of(connection: Connection, column: Column[Any]) -> Sealed:
    row = connection.execute(select(column.table).limit(1)).mappings().one()
    return Sealed(row[column.name], column.info["purpose"].format_map(row))


def admit_only(connection: Connection, *keys: Key) -> None:
    """Have the database itself refuse any other key's seal.

    No check in a process could: it may seal a value, stall, and write it after the last row has moved.
    """
    is_sqlite, run = connection.dialect.name == "sqlite", connection.exec_driver_sql
    if not is_sqlite:
        run(_POSTGRESQL_REFUSAL)
    literal = "x'{}'" if is_sqlite else "decode('{}', 'hex')"
    prefixes, length = ", ".join(literal.format(key.prefix.hex()) for key in keys), len(keys[0].prefix)
    for column in sealed_columns():
        table, name = column.table.name, column.name
        is_foreign = f"length(NEW.{name}) > 0 AND substr(NEW.{name}, 1, {length}) NOT IN ({prefixes})"
        for event in ("INSERT", f"UPDATE OF {name}"):
            trigger = f"{table}_{name}_{event[:6].lower()}"
            rule = f"TRIGGER {trigger} BEFORE {event} ON {table} FOR EACH ROW WHEN ({is_foreign})"
            if is_sqlite:
                run(f"DROP TRIGGER IF EXISTS {trigger}")
                run(f"CREATE {rule} BEGIN SELECT RAISE(ABORT, 'the master key has been replaced'); END")
            else:
                run(f"CREATE OR REPLACE {rule} EXECUTE FUNCTION mcpweir_refuse_seal()")


def reseal(
    connection: Connection, column: Column[Any], master_key: MasterKey, key: Key, after: Sequence[Any] = ()
) -> tuple[int, Sequence[Any]]:
    """One batch. Return how many values moved, and `after` for the next batch, which is empty at the end."""
    table, ids = column.table, list(column.table.primary_key)
    batch = select(table).where(column.is_not(None)).order_by(*ids).limit(BATCH)
    rows = connection.execute(batch.where(tuple_(*ids) > tuple(after)) if after else batch).mappings()
    changes, last, count = [], [], 0
    for row in rows.all():
        last, count, old = [row[each.name] for each in ids], count + 1, row[column.name]
        if old and not old.startswith(key.prefix):
            purpose = column.info["purpose"].format_map(row)
            try:
                new = key.seal(master_key.unseal(old, purpose), purpose)
            except OperatorError:
                raise OperatorError(
                    f"Neither key opens {column} in the row {last!r}. Delete that row, and run this again."
                ) from None
            changes.append({"old": old, "new": new, **{f"at_{each.name}": row[each.name] for each in ids}})
    if changes:
        # A value that a server has changed meanwhile already has the new key's seal.
        is_unchanged = [column == bindparam("old"), *(each == bindparam(f"at_{each.name}") for each in ids)]
        connection.execute(update(table).where(*is_unchanged).values({column: bindparam("new")}), changes)
    return len(changes), last if count == BATCH else ()
