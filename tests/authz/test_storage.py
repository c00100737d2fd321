import asyncio
import contextlib
import logging
import secrets
import sqlite3
import stat
import subprocess
import time

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from cryptography.hazmat.primitives import serialization
from sqlalchemy import JSON, func, select, text, update

from mcpweir.demo.processes import python_module
from mcpweir_authz.store import head, signing_keys
from mcpweir_core.durations import DAY
from mcpweir_core.errors import OperatorError, UnavailableError
from mcpweir_core.storage import database, schema
from tests.support.deployment import PASSWORD, error_of
from tests.support.servers import eventually


def row_counts(weir):
    with weir.store() as store, store.database.connection() as connection:
        return {
            name: connection.scalar(select(func.count()).select_from(table))
            for name, table in schema.metadata.tables.items()
        }


def test_migrations_build_the_declared_schema(deploy, new_database):
    with deploy(database=new_database()).store() as store, store.database.connection() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_processes_that_start_together_make_one_set_of_keys(deploy, new_database):
    weir = deploy(database=new_database())
    command = python_module("mcpweir", "client", "add", "--server=wiki", "-c", str(weir.config_path))
    processes = [subprocess.Popen([*command, name], stdout=subprocess.DEVNULL) for name in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert weir.command("keys", "list").count("active") == 2


def test_database_of_a_later_release_is_refused(deploy, new_database):
    weir = deploy(database=new_database())
    with weir.store() as store, store.database.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(OperatorError, match="Upgrade mcpweir"):
        weir.start()


def test_expired_rows_are_swept_and_live_ones_stay(deploy, new_database, host, clock):
    weir = deploy(database=new_database()).start()
    weir.flow(client_id=host.client_document()).tokens()
    weir.register()
    weir.command("revoke", "--server", "wiki")
    counts = row_counts(weir)
    expiring = [table for table in schema.metadata.tables.values() if "expires_at" in table.c]
    with weir.store() as store, store.database.transaction() as connection:
        for table in [each for each in expiring if not counts[each.name]]:
            row = {
                each.name: {} if isinstance(each.type, JSON) else each.type.python_type() for each in table.c
            }
            connection.execute(table.insert().values(row | {"expires_at": time.time() + DAY}))
    before = row_counts(weir)
    assert all(before[table.name] for table in expiring)
    weir.keep_up()
    assert row_counts(weir) == before
    clock.shift(8 * DAY)
    weir.restart()
    eventually(
        lambda: (
            {name for name, count in row_counts(weir).items() if count}
            == {"head", "users", "signing_keys", "audit_heads"}
        )
    )


def test_no_secret_is_stored_or_logged(deploy, caplog):
    caplog.set_level(logging.DEBUG)
    for client_side in ("httpx2", "httpcore2"):
        caplog.set_level(logging.WARNING, client_side)
    caplog.handler.setLevel(logging.DEBUG)
    weir = deploy().start()
    machine, flow = weir.add_client("--server=wiki"), weir.flow(scope="openid")
    first = flow.tokens()
    second = weir.refresh(first["refresh_token"]).json()
    weir.refresh(first["refresh_token"])
    weir.http.submit(weir.http.get("/"), username="a-password-in-the-wrong-field", password="also-a-secret")
    plain = [
        *(PASSWORD, "a-password-in-the-wrong-field", "also-a-secret", flow.code, machine["client_secret"]),
        *(
            first["refresh_token"][40:],
            second["refresh_token"][40:],
            first["access_token"],
            first["id_token"],
        ),
        *(weir.machine_token(machine).json()["access_token"], *weir.browser.cookies.values()),
    ]
    needles = [secret.encode() for secret in plain]
    with weir.store() as store, store.database.connection() as connection:
        for row in signing_keys.rows(connection):
            form = serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            needles.append(signing_keys.unseal(row, store.master_key).private_bytes(*form)[40:64])
    weir.stop()

    stored = b"".join(path.read_bytes() for path in weir.config_path.parent.glob(".mcpweir/**/*.*"))
    assert weir.user.encode() in stored
    assert "Issue token" in caplog.text
    assert [needle for needle in needles if needle in stored + caplog.text.encode()] == []


def test_state_is_private_to_its_owner(deploy, monkeypatch):
    monkeypatch.delenv("MCPWEIR_MASTER_KEY")
    folder = deploy().start().config_path.with_name(".mcpweir")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.glob("m*"))}
    assert modes.pop(".mcpweir") == 0o700
    assert modes.keys() >= {"master.key", "mcpweir.db", "mcpweir.db-wal"}
    assert set(modes.values()) == {0o600}


def test_lost_or_wrong_master_key_is_an_error_and_nothing_is_replaced(deploy, monkeypatch):
    monkeypatch.delenv("MCPWEIR_MASTER_KEY")
    weir = deploy().start()
    token = weir.flow().tokens()["access_token"]
    weir.stop()
    path = weir.config_path.parent / ".mcpweir/master.key"
    key = path.read_text()
    path.unlink()
    with pytest.raises(OperatorError, match="is missing"):
        weir.start()
    assert not path.exists()
    for wrong, advice in [
        (secrets.token_urlsafe(32), "does not open"),
        ("short", "32 random"),
        ("", "32 random"),
    ]:
        monkeypatch.setenv("MCPWEIR_MASTER_KEY", wrong)
        with pytest.raises(OperatorError, match=advice):
            weir.start()
    monkeypatch.setenv("MCPWEIR_MASTER_KEY", key)
    assert weir.start().accepts(token)


def test_sealed_key_cannot_be_moved_to_another_row(deploy):
    with deploy().store() as store, store.database.transaction() as connection:
        connection.execute(
            update(schema.signing_keys).values(sealed_key=signing_keys.rows(connection)[0].sealed_key)
        )
        with pytest.raises(OperatorError):
            signing_keys.unseal(signing_keys.rows(connection)[1], store.master_key)


def test_postgresql_needs_the_master_key_from_the_environment(deploy, monkeypatch):
    monkeypatch.delenv("MCPWEIR_MASTER_KEY")
    with pytest.raises(OperatorError, match="MCPWEIR_MASTER_KEY"):
        deploy(database="postgresql://127.0.0.1:1/none").start()


@pytest.mark.parametrize("while_running", [False, True])
def test_restored_database_ends_all_earlier_tokens(deploy, while_running):
    weir = deploy().start()
    machine, old = weir.add_client("--server=wiki"), weir.flow().tokens()
    with (
        contextlib.closing(sqlite3.connect(weir.config_path.parent / ".mcpweir/mcpweir.db")) as live,
        contextlib.closing(sqlite3.connect(":memory:")) as backup,
    ):
        live.backup(backup)
        leaked = {key["kid"] for key in weir.command("keys", "list", "--format", "json")}
        weir.command("keys", "revoke")
        weir.command("revoke", "--user", weir.user)
        later = weir.machine_token(machine).json()["access_token"]
        if not while_running:
            weir.stop()
        backup.backup(live)
    if not while_running:
        weir.start()
    fresh = weir.machine_token(machine).json()["access_token"]
    assert [weir.accepts(token) for token in (old["access_token"], later, fresh)] == [False, False, True]
    assert error_of(weir.refresh(old["refresh_token"])) == (400, "invalid_grant")
    assert leaked.isdisjoint(key["kid"] for key in weir.http.get("/jwks.json").json()["keys"])


@pytest.mark.parametrize("arguments", ["revoke --all", "revoke --server wiki", "keys revoke", "keys rotate"])
def test_revoking_where_there_is_no_database_is_an_error(deploy, new_database, arguments):
    weir = deploy(database=new_database())
    assert weir.command("user", "list", "--format", "json") == []
    with pytest.raises(OperatorError, match="no mcpweir database"):
        weir.command(*arguments.split())


def test_frozen_transaction_cannot_hold_up_a_revocation_for_long(deploy, cluster, monkeypatch):
    monkeypatch.setattr(database, "_LOCK_WAIT_SECONDS", 4)
    with psycopg.connect(f"{cluster}/postgres", autocommit=True) as admin:
        admin.execute("CREATE DATABASE frozen")
    weir, printed = deploy(database=f"{cluster}/frozen"), []

    def freeze_while_revoking(connection):
        head.hold(connection)
        printed.append(weir.command("revoke", "--all"))

    with weir.store() as store, pytest.raises(UnavailableError):
        asyncio.run(store.database.write(freeze_while_revoking))
    assert printed[0].startswith("Revoked everything")


def test_answers_are_503_while_the_database_is_down(deploy, cluster):
    with psycopg.connect(f"{cluster}/postgres", autocommit=True) as admin:
        admin.execute("CREATE DATABASE outage")
        weir = deploy(database=f"{cluster}/outage").start()
        machine, flow = weir.add_client("--server=wiki"), weir.flow()
        bearer = {"Authorization": f"Bearer {weir.machine_token(machine).json()['access_token']}"}

        admin.execute("ALTER DATABASE outage ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'outage'")
        eventually(lambda: weir.http.get("/userinfo", headers=bearer).status_code == 503)
        answers = [
            weir.machine_token(machine),
            flow.start(),
            weir.http.get("/readyz"),
            weir.http.get("/healthz"),
        ]
        assert [answer.status_code for answer in answers] == [503, 503, 503, 200]

        admin.execute("ALTER DATABASE outage ALLOW_CONNECTIONS true")
        assert weir.machine_token(machine).status_code == 200


def test_looking_into_a_copy_leaves_the_live_database_alone(deploy):
    weir = deploy().start()
    token, folder = weir.flow().tokens()["access_token"], weir.config_path.parent
    with contextlib.closing(sqlite3.connect(folder / ".mcpweir/mcpweir.db")) as live:
        live.execute("VACUUM INTO ?", [str(folder / "copy.db")])
    weir.command("revoke", "--server", "wiki")
    weir.configure(database="sqlite:///copy.db")
    weir.command("revoke", "--server", "wiki")
    weir.restart(database=None)
    assert weir.accepts(token)
