"""PostgreSQL's locks: their order, their fairness, and what a commit promises."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import insert, select, update

from mcpweir_authz.store import head, revocations
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.database import take_turns
from mcpweir_core.storage.schema import counters
from tests.support.postgresql import create_database, sql
from tests.support.servers import eventually


@pytest.fixture(scope="module")
def weir(deploy_for_module, cluster):
    url = create_database(cluster)
    for setting in ("synchronous_commit = off", "default_transaction_isolation = serializable"):
        sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting}")
    return deploy_for_module(database=url)


@pytest.fixture(scope="module")
def database(weir):
    with weir.store() as store:
        yield store.database


def is_somebody_waiting(weir):
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    return sql(weir.settings["database"], waiting)


def revoke(database, user):
    with database.transaction() as connection:
        revocations.revoke(connection, "user", user)


def test_commits_are_durable_whatever_the_database_defaults_to(database):
    with database.transaction() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
        assert connection.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"


def test_later_revocation_cannot_commit_before_an_earlier_one(weir, database):
    def visible():
        with database.connection() as connection:
            return revocations.between(connection, before, head.current(connection))

    with database.connection() as connection:
        before = head.current(connection)
    with ThreadPoolExecutor() as pool, database.transaction() as slow:
        revocations.revoke(slow, "user", "first")
        pool.submit(revoke, database, "second")
        eventually(lambda: is_somebody_waiting(weir))
        assert visible() == []
    assert len(visible()) == 2


def test_sign_ins_that_overlap_cannot_keep_a_revocation_waiting(weir, database):
    with ThreadPoolExecutor() as pool, database.transaction() as first:
        head.hold(first)
        pool.submit(revoke, database, "user")
        eventually(lambda: is_somebody_waiting(weir))
        with pytest.raises(UnavailableError, match="lock timeout"), database.transaction() as second:  # noqa: PT012
            second.exec_driver_sql("SET LOCAL lock_timeout = 50")
            head.hold(second)


def test_sweep_waits_for_nobody(weir, database):
    with database.transaction() as connection:
        connection.execute(insert(counters), [{"key": key, "hits": 1, "expires_at": 0} for key in "abc"])
    with database.transaction() as connection:
        connection.execute(update(counters).filter_by(key="b").values(hits=2))
        weir.keep_up()
        assert connection.scalars(select(counters.c.key)).all() == ["b"]


def test_loser_of_a_deadlock_runs_again(database):
    both_hold_one, attempts = threading.Barrier(2), []

    def lock(connection, first, second):
        connection.exec_driver_sql("SET LOCAL deadlock_timeout = 50")
        take_turns(connection, first)
        attempts.append(first)
        if len(attempts) <= 2:
            both_hold_one.wait(10)
        take_turns(connection, second)
        return first

    async def race():
        return await asyncio.gather(database.write(lock, "x", "y"), database.write(lock, "y", "x"))

    assert asyncio.run(race()) == ["x", "y"]
    assert len(attempts) == 3
