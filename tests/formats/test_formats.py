"""What each database revision stored must open whole. The keys and tokens here guard nothing else."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

import mcpweir_core.storage
from tests.support.deployment import error_of

MIGRATIONS = Path(mcpweir_core.storage.__file__).with_name("migrations")
REVISIONS = sorted(path.name[:4] for path in MIGRATIONS.glob("versions/*.py"))


@pytest.mark.parametrize("revision", REVISIONS)
def test_stored_state_still_works(deploy, clock, monkeypatch, revision):
    monkeypatch.delenv("MCPWEIR_MASTER_KEY")
    dump = Path(__file__).with_name(f"{revision}.sql")
    stored = json.loads(dump.with_suffix(".json").read_text())
    weir = deploy(issuer="http://127.0.0.1:8400")
    folder = weir.config_path.with_name(".mcpweir")
    folder.mkdir()
    (folder / "master.key").write_text(stored["master_key_file"])
    with contextlib.closing(sqlite3.connect(folder / "mcpweir.db")) as database:
        database.executescript(dump.read_text())
    clock.move_to(stored["written_at"] + 60)

    weir.start().client_id = stored["client_id"]

    assert weir.accepts(stored["live_access_token"])
    assert not weir.accepts(stored["revoked_access_token"])
    assert weir.machine_token(stored["machine"]).status_code == 200
    assert weir.flow(weir.browser_of("stored")).redeem().status_code == 200
    assert weir.refresh(stored["live_refresh_token"]).status_code == 200
    assert error_of(weir.refresh(stored["spent_refresh_token"])) == (400, "invalid_grant")
    assert not weir.accepts(stored["live_access_token"])
