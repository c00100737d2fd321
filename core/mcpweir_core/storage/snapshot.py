"""A whole database as gzipped JSON Lines, which either kind of database can take in.

A header is followed by each table's description and then its rows, in batches. The last line counts the rows.
"""

import base64
import gzip
import json
import time
import zlib
from collections.abc import Iterator
from typing import IO, Any

from sqlalchemy import JSON, Connection, LargeBinary, MetaData, Text, cast, exc, inspect, select

from mcpweir_core.errors import OperatorError
from mcpweir_core.storage.migrate import migrate, revision_of
from mcpweir_core.storage.schema import metadata

FORMAT, VERSION = "mcpweir-backup", 1

_BATCH_ROWS = 200
_BATCH_BYTES = 256 * 1024
_NO_IDLE_LIMIT = "SET LOCAL idle_in_transaction_session_timeout = 0"
_DAMAGED = "The backup is damaged or incomplete, or is not one that `mcpweir backup` wrote."


def write(connection: Connection, stream: IO[bytes]) -> int:
    """Of one moment, while others go on writing. Return the number of rows."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN")
    else:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        connection.exec_driver_sql(_NO_IDLE_LIMIT)
    count = 0
    with gzip.GzipFile("", "wb", 1, stream) as output:

        def put(value: object) -> None:
            output.write(json.dumps(value, separators=(",", ":"), default=_encoded).encode() + b"\n")

        put({"format": FORMAT, "version": VERSION, "schema": revision_of(connection), "time": time.time()})
        for table in metadata.sorted_tables:
            binary = [each.name for each in table.c if isinstance(each.type, LargeBinary)]
            put({"table": table.name, "columns": table.c.keys(), "base64": binary})
            # JSON stays text, in which its null and that of SQL differ.
            query = select(*(cast(each, Text) if isinstance(each.type, JSON) else each for each in table.c))
            batch, size, places = [], 0, [table.c.keys().index(name) for name in binary]
            for row in connection.execute(query.execution_options(yield_per=_BATCH_ROWS)):
                batch.append(tuple(row))
                size += sum([len(row[at] or b"") for at in places])
                count += 1
                if len(batch) == _BATCH_ROWS or size > _BATCH_BYTES:
                    put(batch)
                    batch, size = [], 0
            if batch:
                put(batch)
        put({"rows": count})
    return count


class Snapshot:
    def __init__(self, stream: IO[bytes]) -> None:
        self._lines = _lines(stream)
        header = next(self._lines, None)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise OperatorError(_DAMAGED)
        if header.get("version") != VERSION:
            raise OperatorError("The backup has a format that this release does not know. Upgrade mcpweir.")
        self._revision = str(header.get("schema"))
        self.time: float = header["time"]

    def load(self, connection: Connection) -> int:
        """In a transaction, in place of all our tables. Return the number of rows."""
        present = MetaData()
        present.reflect(connection, only=lambda name, _: name in (*metadata.tables, "alembic_version"))
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
        present.drop_all(connection)
        migrate(connection, self._revision)
        if connection.dialect.name == "postgresql":  # the backup may come slowly, through a pipe
            connection.exec_driver_sql(_NO_IDLE_LIMIT)
        try:
            count = self._insert_rows(connection)
        except (exc.IntegrityError, exc.DataError) as error:
            kind = type(error.orig).__name__  # its text would quote the row
            raise OperatorError(f"The database refuses a row of the backup: {kind}.") from None
        except (LookupError, TypeError, ValueError, exc.NoSuchTableError):
            raise OperatorError(_DAMAGED) from None
        migrate(connection)
        return count

    def _insert_rows(self, connection: Connection) -> int:
        count, statement, binary = 0, "", list[int]()
        for line in self._lines:
            if isinstance(line, list):
                for row in line if binary else ():
                    for at in binary:
                        row[at] = row[at] if row[at] is None else base64.b64decode(row[at])
                connection.exec_driver_sql(statement, [tuple(row) for row in line])
                count += len(line)
            elif "table" in line:
                statement = _insertion(connection, line["table"], line["columns"])
                binary = [line["columns"].index(name) for name in line["base64"]]
            elif line["rows"] == count and next(self._lines, None) is None:  # gzip checks its sum at the end
                return count
        raise OperatorError(_DAMAGED)


def _insertion(connection: Connection, table: str, columns: list[str]) -> str:
    if set(columns) - {each["name"] for each in inspect(connection).get_columns(table)}:
        raise OperatorError(_DAMAGED)
    quote = connection.dialect.identifier_preparer.quote_identifier
    marks = ", ".join(["?" if connection.dialect.name == "sqlite" else "%s"] * len(columns))
    return f"INSERT INTO {quote(table)} ({', '.join(map(quote, columns))}) VALUES ({marks})"  # nosec B608


def _encoded(value: bytes) -> str:
    return base64.b64encode(value).decode()


def _lines(stream: IO[bytes]) -> Iterator[Any]:
    try:
        with gzip.GzipFile(fileobj=stream, mode="rb") as lines:
            yield from map(json.loads, lines)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError):
        raise OperatorError(_DAMAGED) from None
