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

from sqlalchemy import URL, Connection, Table, create_engine, event, exc, func, select
from sqlalchemy.dialects import postgresql, sqlite

from mcpweir_core.errors import UnavailableError

P = ParamSpec("P")
T = TypeVar("T")

_READERS = 4
_JOBS_PER_COMMIT = 64
_POSTGRESQL_WRITERS = 8
_LOCK_WAIT_SECONDS = 10
_POSTGRESQL_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}


class _Job(NamedTuple):
    work: Callable[[Connection], Any]
    outcome: Future[Any]


class _Failure(NamedTuple):
    error: Exception


class Database:
    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        # SQLite has one write lock, so more writer threads would only queue on it.
        writers = 1 if self.is_sqlite else _POSTGRESQL_WRITERS
        self._engine = create_engine(
            url,
            pool_size=_READERS + writers,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
            connect_args={"timeout": _LOCK_WAIT_SECONDS} if self.is_sqlite else _POSTGRESQL_OPTIONS,
        )
        self._readers = ThreadPoolExecutor(_READERS, "database-read")
        self._writers = ThreadPoolExecutor(writers, "database-write")
        self._jobs: deque[_Job] = deque()
        self._peeker: sqlite3.Connection | None = None
        if self.is_sqlite:
            path = Path(str(url.database))
            if not path.exists():
                path.touch(mode=0o600)  # SQLite gives its journal the same mode
            event.listen(self._engine, "connect", _configure_sqlite)
            self._peeker = sqlite3.connect(path, timeout=0, check_same_thread=False)
        else:
            event.listen(self._engine, "connect", _configure_postgresql)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Durable once the block ends, and undone if it raises."""
        with self.connection() as connection, connection.begin():
            if self.is_sqlite:
                # Take the write lock now: a read that upgrades later fails without waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    async def read(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **named: P.kwargs
    ) -> T:
        def run() -> T:
            with self.connection() as connection:
                return work(connection, *args, **named)

        return await asyncio.get_running_loop().run_in_executor(self._readers, run)

    async def write(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **named: P.kwargs
    ) -> T:
        """Durable on return, and undone if `work` raises."""
        job = _Job(lambda connection: work(connection, *args, **named), Future())
        self._jobs.append(job)
        self._writers.submit(self._run_waiting_jobs)
        result: T = await asyncio.wrap_future(job.outcome)
        return result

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
            with self.transaction() as connection:
                results = [
                    _run_apart(job, connection) if len(jobs) > 1 else job.work(connection) for job in jobs
                ]
        except Exception as error:
            for job in jobs:
                job.outcome.set_exception(error)
            return
        for job, result in zip(jobs, results, strict=True):
            if isinstance(result, _Failure):
                job.outcome.set_exception(result.error)
            else:
                job.outcome.set_result(result)

    def peek(self, sql: str) -> Any:
        """One value, if it can be had without waiting for a lock or the network. Otherwise None."""
        if self._peeker is None:
            return None
        try:
            return self._peeker.execute(sql).fetchall()[0][0]
        except sqlite3.Error:
            return None

    def close(self) -> None:
        self._readers.shutdown()
        self._writers.shutdown()
        if self._peeker is not None:
            self._peeker.close()
        self._engine.dispose()

    @contextlib.contextmanager
    def connection(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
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


def _configure_postgresql(connection: Any, _record: object) -> None:
    # A frozen worker loses its locks sooner than a revocation gives up waiting for them.
    connection.execute(f"SET idle_in_transaction_session_timeout = '{_LOCK_WAIT_SECONDS // 2}s'")
    connection.execute(f"SET lock_timeout = '{_LOCK_WAIT_SECONDS}s'")
    connection.commit()


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that offers `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def take_turns(connection: Connection, name: str) -> None:
    """Until this transaction ends, others that name the same wait. On SQLite they all do anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(name))))
