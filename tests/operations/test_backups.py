import gzip
import json
import shutil
from pathlib import Path

import pytest
from sqlalchemy import delete, event, insert, select

from mcpweir_core.errors import OperatorError
from mcpweir_core.storage import schema, snapshot
from mcpweir_core.storage.master_key import VARIABLE
from tests.operations.stocked import assert_remembers_its_limit, new_token, stocked
from tests.support.deployment import error_of
from tests.support.postgresql import create_database
from tests.support.raw_client import RawClient


def rows_of(weir, *tables):
    with weir.store() as store, store.database.connection() as connection:
        return [sorted(connection.execute(select(table))) for table in tables]


@pytest.fixture
def file(tmp_path):
    return str(tmp_path / "weir.backup")


def test_rows_need_no_order_and_no_counter_of_the_database():
    for table in schema.metadata.tables.values():
        assert table not in {key.column.table for key in table.foreign_keys}
        assert table.autoincrement_column is None


def test_restore_on_a_new_disk_and_the_other_kind_of_database(deploy, new_database, cluster, file):
    with stocked(deploy, database=new_database()) as weir:
        tokens = weir.flow(resource=f"{weir.issuer}/mcp/shop").tokens()
        weir.command("backup", file)
        later = new_token(weir)
        tables = (schema.users, schema.clients, schema.ledger, schema.mcp_sessions)
        saved = rows_of(weir, *tables)
        assert Path(file).stat().st_mode & 0o777 == 0o600
        weir.stop()
        shutil.rmtree(weir.config_path.with_name(".mcpweir"))
        weir.configure(database=None if "database" in weir.settings else create_database(cluster))

        assert "audit records of that time are not in" in weir.command("restore", file)
        assert rows_of(weir, *tables) == saved
        weir.start()
        for token in (tokens["access_token"], later):
            assert RawClient(weir.client.url, token).post(weir.client.body("tools/list")).status_code == 401
        assert error_of(weir.refresh(tokens["refresh_token"])) == (400, "invalid_grant")
        assert weir.command("approvals", "list", "--format", "json") == []
        assert_remembers_its_limit(RawClient(weir.client.url, new_token(weir)))
        weir.browser_of(weir.user)
        assert "are intact" in weir.command("log", "verify")
        assert weir.records("backup.restored")[0]["lost_records"] > 0


def test_restore_overwrites_only_when_told_and_only_with_a_whole_backup(deploy, new_database, file):
    weir = deploy(database=new_database())
    removed = weir.add_user()
    weir.command("backup", file)
    weir.command("user", "remove", removed)
    kept, whole = weir.add_user(), Path(file).read_bytes()
    revoked = {key["kid"] for key in weir.command("keys", "list", "--format", "json")}
    with pytest.raises(OperatorError, match="add --overwrite"):
        weir.command("restore", file)
    lines = gzip.decompress(whole).splitlines(keepends=True)
    for damaged, advice in (
        (whole[:-3], "damaged"),
        (gzip.compress(b"".join(lines[:-1])), "damaged"),
        (gzip.compress(b"".join(lines).replace(b'"table":"users"', b'"table":"users; --"')), "damaged"),
        (gzip.compress(b"".join(lines).replace(b'"version":1', b'"version":2')), "Upgrade"),
        (gzip.compress(b"".join(lines).replace(b'"schema":"0', b'"schema":"9')), "later release"),
        (b"", "damaged"),
    ):
        with pytest.raises(OperatorError, match=advice):
            weir.command("restore", "-", "--overwrite", stdin=damaged)
    assert [user["name"] for user in weir.command("user", "list", "--format", "json")] == [kept]

    assert f"Undone: user.removed {removed}" in weir.command("restore", "-", "--overwrite", stdin=whole)
    assert [user["name"] for user in weir.command("user", "list", "--format", "json")] == [removed]
    assert revoked.isdisjoint(key["kid"] for key in weir.command("keys", "list", "--format", "json"))
    assert "are intact" in weir.command("log", "verify")


def test_restore_names_all_that_it_undoes_or_says_that_it_cannot(deploy, file):
    weir = deploy()
    weir.add_user()
    weir.command("backup", file)
    events = ("second_factor.added", "second_factor.removed", "handles.adopted", "handles.released")
    with weir.store() as store:
        for name in (*events, "second_factor.failed", "user.signed_out"):
            store.audit.record(name, name="ann")
        folder = store.audit.folder

    def undone():
        lines = weir.command("restore", file, "--overwrite").splitlines()
        return [line.removeprefix("  Undone: ") for line in lines if "Undone" in line]

    assert undone() == [f"{name} ann" for name in events]
    with min(folder.glob("*.jsonl")).open("a") as damaged:
        damaged.write("not a record\n")
    assert "is not a record" in undone()[-1]


def test_backup_is_of_one_moment(deploy, new_database, file):
    weir = deploy(database=new_database())
    weir.add_user()
    with weir.store() as store, store.database.connection() as reader, Path(file).open("wb") as stream:

        @event.listens_for(reader, "before_cursor_execute")
        def remove_meanwhile(_connection, _cursor, statement, *_):
            if statement.endswith("FROM users"):
                with store.database.transaction() as writer:
                    writer.execute(delete(schema.users))
                    writer.execute(insert(schema.ledger).values(key="late", sealed_value=b"", expires_at=0))

        snapshot.write(reader, stream)
    assert list(map(len, rows_of(weir, schema.users, schema.ledger))) == [0, 1]
    weir.command("restore", file, "--overwrite")
    assert list(map(len, rows_of(weir, schema.users, schema.ledger))) == [1, 0]


def test_backup_replaces_only_a_backup(deploy, file):
    weir = deploy()
    weir.add_user()
    weir.command("backup", file)
    with pytest.raises(OperatorError, match="exists"):
        weir.command("backup", file)
    weir.command("backup", file, "--overwrite")
    with pytest.raises(OperatorError, match="is not a backup"):
        weir.command("backup", str(weir.config_path.parent / ".mcpweir/mcpweir.db"), "--overwrite")
    with pytest.raises(OperatorError, match=r"nowhere/file: No such"):
        weir.command("backup", f"{file}.nowhere/file")


def test_restore_needs_the_backups_key_and_sets_another_databases_log_aside(deploy, file, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    lost, fresh = deploy(), deploy()
    name, _ = lost.add_user(), fresh.add_user()
    lost.command("backup", file)
    with pytest.raises(OperatorError, match="does not open"):
        fresh.command("restore", file, "--overwrite")
    with monkeypatch.context() as patch:
        patch.setenv(
            "MCPWEIR_PREVIOUS_MASTER_KEY", (lost.config_path.parent / ".mcpweir/master.key").read_text()
        )
        assert "before-restore" in fresh.command("restore", file, "--overwrite")
    fresh.start().browser_of(name)
    assert "are intact" in fresh.command("log", "verify")


def test_stored_backup_of_an_earlier_schema_is_migrated(deploy, new_database, monkeypatch):
    formats = Path(__file__).parents[1] / "formats"
    stored = json.loads((formats / "0001.json").read_text())
    monkeypatch.setenv(VARIABLE, stored["master_key_file"])
    weir = deploy(database=new_database())
    weir.command("restore", "-", stdin=gzip.compress((formats / "backup-1.jsonl").read_bytes()))
    assert weir.start().machine_token(stored["machine"]).status_code == 200
