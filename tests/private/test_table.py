"""The stored table, as two workers see it, on each kind of database."""

import asyncio
import secrets

import pytest
from sqlalchemy import func, select, update

from mcpweir_core.errors import OperatorError
from mcpweir_core.storage import schema
from mcpweir_policies.private import table
from mcpweir_policies.private.table import Table
from mcpweir_policies.private.values import UninspectableError, Value

HOUR = 3600


@pytest.fixture(scope="module")
def weir(deploy_for_module, new_database):
    return deploy_for_module(database=new_database())


@pytest.fixture(scope="module")
def store(weir):
    with weir.store() as store:
        yield store


class Worker:
    def __init__(self, store, user):
        self.database, self.user, self.table = store.database, user, Table(user, store.master_key)

    async def names(self, *texts):
        await self.database.read(self.table.follow)
        values = [Value("NAME", each) for each in texts]
        names = await self.database.write(self.table.name, values, HOUR)
        return [names[each.key] for each in values]

    def name(self, *texts):
        return asyncio.run(self.names(*texts))

    def texts(self, *numbers):
        asyncio.run(self.database.read(self.table.follow))
        return [(value := self.table.value_of(f"NAME_{each}")) and value.text for each in numbers]

    def rows(self):
        with self.database.connection() as connection:
            return connection.scalar(select(func.count()).where(schema.placeholders.c.user_id == self.user))


@pytest.fixture
def workers(store):
    user = secrets.token_hex(4)
    return Worker(store, user), Worker(store, user)


def test_workers_that_race_agree_on_each_name(workers):
    async def race():
        return await asyncio.gather(
            *(workers[each % 2].names("Ada", f"Person {each // 2}") for each in range(16))
        )

    names = asyncio.run(race())
    assert {first for first, _ in names} == {"NAME_1"}
    assert names[::2] == names[1::2]
    for worker in workers:
        assert worker.texts(*(second[5:] for _, second in names[::2])) == [
            f"Person {each}" for each in range(8)
        ]


def test_values_are_sealed_for_their_user(store, workers):
    first, other = workers[0], Worker(store, "other")
    first.name("Ada Lovelace")
    assert other.texts(1) == [None]
    with store.database.transaction() as connection:
        own = schema.placeholders.c.user_id == first.user
        assert "Lovelace" not in str(connection.execute(select(schema.placeholders).where(own)).one())
        connection.execute(update(schema.placeholders).where(own).values(user_id="other"))
    with pytest.raises(OperatorError):
        other.texts(1)


def test_a_value_expires_unless_it_is_shown_again_and_its_number_is_never_reused(weir, workers, clock):
    first, second = workers
    first.name("Ada", "Charles")
    clock.shift(HOUR * 0.6)
    assert second.name("Ada") == ["NAME_1"]
    clock.shift(HOUR * 0.6)
    assert first.texts(1, 2) == second.texts(1, 2) == ["Ada", None]
    clock.shift(HOUR)
    weir.keep_up()
    assert (first.rows(), first.name("Mary", "Ada"), second.texts(1, 2)) == (
        0,
        ["NAME_3", "NAME_4"],
        [None, None],
    )


def test_the_oldest_values_make_room(workers, monkeypatch):
    monkeypatch.setattr(table, "MAX_VALUES", 4)
    first, second = workers
    first.name("Ada", "Charles")
    assert second.texts(1, 2) == ["Ada", "Charles"]
    first.name("Mary", "Michael")
    assert first.name("Ada", "Alan") == ["NAME_1", "NAME_5"]
    assert (second.texts(1, 2, 3, 5), first.rows()) == (["Ada", None, "Mary", "Alan"], 2)
    with pytest.raises(UninspectableError, match="limit of 4"):
        first.name(*"abcde")
