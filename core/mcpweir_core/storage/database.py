"""SQLite or PostgreSQL, used from asyncio without blocking the loop."""

import asyncio
import contextlib
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Table,
    create_engine,
    delete,
    event,
    exc,
    func,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.postgresql import Postgresql, is_deadlock

P = ParamSpec("P")
T = TypeVar("T")

_READERS = 4
_JOBS_PER_COMMIT = 64
_POSTGRESQL_WRITERS = 8
_LOCK_WAIT_SECONDS = 10
_QUEUE_SECONDS = 5
_PATIENT_SECONDS = 30


class _Job(NamedTuple):
    work: Callable[[Connection], Any]
    outcome: Future[Any]
    queued_at: float


class _Failure(NamedTuple):
    error: Exception


class Database:
    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        # SQLite has one write lock, so more writer threads would only queue on it.
        writers = 1 if self.is_sqlite else _POSTGRESQL_WRITERS
        self._readers = ThreadPoolExecutor(_READERS, "database-read")
        self._writers = ThreadPoolExecutor(writers, "database-write")
        self._jobs: deque[_Job] = deque()
        self._peeker: sqlite3.Connection | None = None
        self._server = None if self.is_sqlite else Postgresql(url, _LOCK_WAIT_SECONDS)
        if self._server:
            self._engine = self._server.engine(writers + 1)
            # Each statement sees the latest commits anyway, so BEGIN and ROLLBACK would only add round trips.
            self._reading_engine = self._server.engine(_READERS + 1, isolation_level="AUTOCOMMIT")
            return
        path = Path(str(url.database))
        if not path.exists():
            path.touch(mode=0o600)  # SQLite gives its journal the same mode
        self._engine = self._reading_engine = create_engine(
            url,
            pool_size=_READERS + writers,
            hide_parameters=True,
            connect_args={"timeout": _LOCK_WAIT_SECONDS},
        )
        event.listen(self._engine, "connect", _configure_sqlite)
        self._peeker = sqlite3.connect(path, timeout=0, check_same_thread=False)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Durable once the block ends, and undone if it raises."""
        with self.connection() as connection, connection.begin():
            if self.is_sqlite:
                # Take the write lock now: a read that upgrades later fails without waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            if self._server:
                self._server.expect_commit(connection)

    async def read(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **named: P.kwargs
    ) -> T:
        def run() -> T:
            self._check(queued_at)
            with _connected(self._reading_engine) as connection:
                return work(connection, *args, **named)

        self._check(queued_at := time.monotonic())
        return await asyncio.get_running_loop().run_in_executor(self._readers, run)

    async def write(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **named: P.kwargs
    ) -> T:
        """Durable on return, and undone if `work` raises. After a deadlock, `work` runs once more."""
        self._check(queued_at := time.monotonic())
        job = _Job(lambda connection: work(connection, *args, **named), Future(), queued_at)
        self._jobs.append(job)
        self._writers.submit(self._run_waiting_jobs)
        result: T = await asyncio.wrap_future(job.outcome)
        return result

    async def write_patiently(self, work: Callable[[Connection], T]) -> T:
        """For the only copy of something, such as a token that was just rotated. It waits out a restart."""
        for _ in range(_PATIENT_SECONDS):
            with contextlib.suppress(UnavailableError):
                return await self.write(work)
            await asyncio.sleep(1)
        return await self.write(work)

    def _run_waiting_jobs(self) -> None:
        """SQLite has one writer, so the jobs that have queued up share a transaction and its sync."""
        jobs: list[_Job] = []
        with contextlib.suppress(IndexError):
            while len(jobs) < (_JOBS_PER_COMMIT if self.is_sqlite else 1):
                if (job := self._jobs.popleft()).outcome.set_running_or_notify_cancel():
                    jobs.append(job)
        if not jobs:
            return
        try:
            self._check(jobs[0].queued_at)
            try:
                results = self._commit(jobs)
            except UnavailableError as error:
                if not is_deadlock(error.__cause__ or error):
                    raise
                results = self._commit(jobs)
        except Exception as error:
            for job in jobs:
                job.outcome.set_exception(error)
            return
        for job, result in zip(jobs, results, strict=True):
            if isinstance(result, _Failure):
                job.outcome.set_exception(result.error)
            else:
                job.outcome.set_result(result)

    def _commit(self, jobs: list[_Job]) -> list[Any]:
        with self.transaction() as connection:
            return [_run_apart(job, connection) if len(jobs) > 1 else job.work(connection) for job in jobs]

    def _check(self, queued_at: float) -> None:
        if self._server:
            self._server.check()
            if time.monotonic() - queued_at > _QUEUE_SECONDS:
                raise UnavailableError("The database is too slow for the work that waits.")

    async def poll(self, sql: str) -> Any:
        """One value, however busy the readers are, or None. Calling it often is what notices a hang."""

        def ask() -> Any:
            with _connected(self._reading_engine) as connection:
                return connection.exec_driver_sql(sql).scalar()

        return await self._server.pulse(ask) if self._server else self.peek(sql)

    def peek(self, sql: str) -> Any:
        """One value, if it can be had without waiting for a lock or the network. Otherwise None."""
        if self._peeker is None:
            return None
        try:
            return self._peeker.execute(sql).fetchall()[0][0]
        except sqlite3.Error:
            return None

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._readers.shutdown()
        self._writers.shutdown()
        if self._peeker is not None:
            self._peeker.close()
        self._engine.dispose()
        self._reading_engine.dispose()

    def connection(self) -> contextlib.AbstractContextManager[Connection]:
        if self._server:
            self._server.check()
        return _connected(self._engine)


@contextlib.contextmanager
def _connected(engine: Engine) -> Iterator[Connection]:
    try:
        with engine.connect() as connection:
            yield connection
    except (exc.IntegrityError, exc.DataError):
        raise
    except exc.DBAPIError as error:
        raise UnavailableError(f"The database cannot be used: {error.orig}") from error


def _run_apart(job: _Job, connection: Connection) -> Any:
    """Its failure undoes nothing of the others. That of the database fails them all."""
    driver: Any = connection.connection.driver_connection
    driver.execute("SAVEPOINT job")
    try:
        return job.work(connection)
    except exc.OperationalError:
        raise
    except Exception as error:
        driver.execute("ROLLBACK TO job")
        return _Failure(error)
    finally:
        if driver.in_transaction:
            driver.execute("RELEASE job")


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # transactions are begun explicitly
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            # This pragma ignores the busy timeout while another process makes the same change.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA cache_size=-65536")  # KiB at most. With less, a large revocation rereads pages


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that offers `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def take_turns(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Until this transaction ends, others that name the same wait, unless both share. On SQLite all do."""
    if connection.dialect.name == "postgresql":
        lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(lock(func.hashtext(name))))


def tidy(
    connection: Connection, table: Table, unwanted: ColumnElement[bool], limit: int | None = None
) -> int:
    """Delete rows, but none that another transaction has locked: what never waits cannot deadlock."""
    (key,) = table.primary_key
    free = select(key).where(unwanted).limit(limit).with_for_update(skip_locked=True).correlate(None)
    return connection.execute(delete(table).where(key.in_(free))).rowcount


def delete_all(connection: Connection, table: Table) -> int:
    """For a large table that no other refers to. With a foreign key, SQLite would delete row by row."""
    if connection.dialect.name != "sqlite":
        return connection.execute(delete(table)).rowcount
    count: int = connection.execute(select(func.count()).select_from(table)).scalar_one()
    definitions = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql NOT NULL ORDER BY type != 'table'"
    statements = connection.exec_driver_sql(definitions, (table.name,)).scalars().all()
    table.drop(connection)
    for statement in statements:
        connection.exec_driver_sql(statement)
    return count
