import itertools
import secrets
import time

import pytest
from sqlalchemy import exc, insert, select, update

from mcpweir.operations import master_key_rotation
from mcpweir_core.errors import OperatorError, UnavailableError
from mcpweir_core.storage import master_key, schema, sealed_columns
from mcpweir_core.storage.master_key import PREVIOUS_VARIABLE, VARIABLE, Key
from tests.operations.stocked import assert_remembers_its_limit, stocked
from tests.support.servers import eventually


def sealed_values(weir):
    with weir.store() as store, store.database.connection() as connection:
        return [
            (str(column), row[column.name], column.info["purpose"].format_map(row))
            for column in sealed_columns.sealed_columns()
            for row in connection.execute(select(column.table)).mappings()
            if row[column.name]
        ]


def opened_by(text, values):
    return {name for name, *sealed in values if Key(text, "test").open(*sealed) is not None}


def roll(monkeypatch, old):
    monkeypatch.setenv(PREVIOUS_VARIABLE, old)
    monkeypatch.setenv(VARIABLE, new := secrets.token_urlsafe(32))
    return new


@pytest.fixture
def old(monkeypatch):
    monkeypatch.setenv(VARIABLE, key := secrets.token_urlsafe(32))
    return key


def test_every_sealed_column_says_how_to_seal_it_again():
    for table in schema.metadata.tables.values():
        for column in table.c:
            assert column.name.startswith("sealed_") == ("purpose" in column.info), column
            column.info.get("purpose", "").format_map(dict.fromkeys(table.c.keys(), ""))


def test_replica_with_both_keys_serves_throughout(deploy, new_database, old, monkeypatch):
    with stocked(deploy, database=new_database()) as weir:
        with pytest.raises(OperatorError, match=PREVIOUS_VARIABLE):
            weir.command("keys", "rotate-master")
        new = roll(monkeypatch, old)
        weir.restart()
        weir.client.call("refund", amount=600)
        before = sealed_values(weir)
        assert len(opened_by(old, before)) >= 6
        assert opened_by(new, before) == set()  # a replica that has yet to restart must be able to open it

        assert f"Sealed {len(before)} values" in weir.command("keys", "rotate-master")
        assert weir.http.get("/readyz").status_code == 200
        assert_remembers_its_limit(weir.client)
        with weir.store() as store, pytest.raises(OperatorError):
            store.master_key.unseal(*before[0][1:])
        monkeypatch.delenv(PREVIOUS_VARIABLE)
        weir.restart()
        assert opened_by(old, sealed_values(weir)) == set()
        weir.command("approvals", "approve", weir.command("approvals", "list", "--format", "json")[0]["id"])
        assert [weir.client.call("refund", amount=each)["content"] for each in (500, 600)].count([]) == 1
        weir.command("log", "verify")


def test_process_with_only_the_old_key_stops_and_cannot_write(deploy, new_database, old, monkeypatch):
    weir = deploy(database=new_database()).start()
    client = weir.add_client("--server=wiki")
    with weir.store() as stale:
        row = {"key": "late", "sealed_value": stale.master_key.seal(b"1", "late"), "expires_at": 2**40}
        roll(monkeypatch, old)
        weir.command("keys", "rotate-master")
        for write in (
            insert(schema.ledger).values(row),
            update(schema.head).values(sealed_mac_key=row["sealed_value"]),
        ):
            refusal = pytest.raises((UnavailableError, exc.IntegrityError), match="has been replaced")
            with refusal, stale.database.transaction() as connection:
                connection.execute(write)
    assert weir.http.get("/readyz").status_code == 503
    eventually(lambda: weir.machine_token(client).status_code == 503)


def test_key_file_is_replaced_under_a_running_server(deploy, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    with stocked(deploy) as weir:
        path = weir.config_path.parent / ".mcpweir/master.key"
        keys = []
        for _ in range(2):
            keys.append(path.read_text())
            weir.command("keys", "rotate-master")
            assert opened_by(keys[-1], sealed_values(weir)) == set()
        assert_remembers_its_limit(weir.client)
        retired = list(path.parent.glob("*.retired"))
        assert sorted(each.read_text() for each in retired) == sorted(keys)
        assert {each.stat().st_mode & 0o777 for each in (path, *retired)} == {0o600}
        for each in retired:
            each.unlink()
        weir.restart()
        assert "twice" in str(weir.client.call("send"))


def test_crash_at_any_step_loses_nothing(deploy, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    monkeypatch.setattr(sealed_columns, "BATCH", 3)
    weir = deploy()
    with weir.store() as store, store.database.transaction() as connection:
        for name in "abcdefg":
            sealed = store.master_key.seal(b"1", name)
            connection.execute(
                insert(schema.ledger).values(key=name, sealed_value=sealed, expires_at=time.time())
            )

    def plain():
        with weir.store() as store:
            return sorted(store.master_key.unseal(*sealed) for _, *sealed in sealed_values(weir))

    def crashing(function):
        def run(*args, **named):
            if next(steps) == fatal:
                raise InterruptedError
            return function(*args, **named)

        return run

    monkeypatch.setattr(master_key, "written_durably", crashing(master_key.written_durably))
    monkeypatch.setattr(master_key_rotation, "reseal", crashing(sealed_columns.reseal))
    expected, path = plain(), weir.config_path.parent / ".mcpweir/master.key"
    for step in itertools.count():
        steps, fatal, old = itertools.count(), step, path.read_text()
        try:
            weir.command("keys", "rotate-master")
            break
        except InterruptedError:
            assert plain() == expected
        weir.command("keys", "rotate-master")
        assert opened_by(old, sealed_values(weir)) == set()
    assert step > 10
    assert plain() == expected
