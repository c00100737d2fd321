"""What each database revision stored must open whole. The keys and tokens here guard nothing else."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pyotp
import pytest

import mcpweir_core.storage
from mcpweir import run_campaign
from mcpweir.demo.browser import Browser, Page
from mcpweir_core.findings.json_report import read_baseline
from mcpweir_fuzz.corpus import Corpus
from tests.fuzz.campaigns import fingerprints, notebook
from tests.support.deployment import PASSWORD, SERVERS, error_of
from tests.support.raw_client import RawClient, text_of
from tests.support.recording import recording

MIGRATIONS = Path(mcpweir_core.storage.__file__).with_name("migrations")
REVISIONS = sorted(path.name[:4] for path in MIGRATIONS.glob("versions/*.py"))

COMPANY_TOOLS = {
    name: {"type": "object", "properties": {"id": {}, "to": {}}} for name in ("create", "show", "mail")
}
# Nothing that is stored is due, so neither of these is asked.
ACCOUNT = {
    "client_id": "a",
    "authorization_endpoint": "https://third.example/a",
    "token_endpoint": "https://third.example/t",
}
SIGN_IN = {
    "providers": {
        "corp": {"issuer": "https://id.example", "client_id": "a", "groups": {"finance": {"sub": "*"}}}
    }
}


@pytest.fixture
def restore(deploy, clock, monkeypatch):
    def restore(revision, **settings):
        monkeypatch.delenv("MCPWEIR_MASTER_KEY")
        dump = Path(__file__).with_name(f"{revision}.sql")
        stored = json.loads(dump.with_suffix(".json").read_text())
        weir = deploy(issuer="http://127.0.0.1:8400", audit_log={"folder": "audit"}, **settings)
        folder = weir.config_path.with_name(".mcpweir")
        folder.mkdir()
        (folder / "master.key").write_text(stored["master_key_file"])
        with contextlib.closing(sqlite3.connect(folder / "mcpweir.db")) as database:
            database.executescript(dump.read_text())
        if dump.with_suffix("").is_dir():
            shutil.copytree(dump.with_suffix(""), folder.parent, dirs_exist_ok=True)
        clock.move_to(stored["written_at"] + 60)
        return weir.start(), stored

    return restore


@pytest.mark.parametrize("revision", REVISIONS[1:])
def test_gateways_stored_state_still_works(restore, revision):
    with recording({name: {"type": "object"} for name in ("refund", "send", "unpinned")}) as upstream:
        weir, stored = restore(revision, servers={"shop": {"upstream": upstream.url}})
        client = RawClient(f"{weir.url}/mcp/shop", stored["gateway_token"], "legacy")
        client.session = stored["session"]

        assert client.tool_names() == ["refund", "send"]
        assert client.call("refund", amount=500)["content"] == []  # approved before
        assert "rule 'budget'" in text_of(client.call("refund", amount=60))
        assert [client.call("send", to=to).get("isError") for to in ("known", "other")] == [None, True]
        assert len(weir.records("approval.granted")) == 1
        assert "are intact" in weir.command("log", "verify")


@pytest.mark.parametrize("revision", REVISIONS)
def test_stored_state_still_works(restore, revision):
    weir, stored = restore(revision)
    weir.client_id = stored["client_id"]

    assert weir.accepts(stored["live_access_token"])
    assert not weir.accepts(stored["revoked_access_token"])
    assert weir.machine_token(stored["machine"]).status_code == 200
    assert weir.flow(weir.browser_of("stored")).redeem().status_code == 200
    assert weir.refresh(stored["live_refresh_token"]).status_code == 200
    assert error_of(weir.refresh(stored["spent_refresh_token"])) == (400, "invalid_grant")
    assert not weir.accepts(stored["live_access_token"])


@pytest.mark.parametrize("revision", REVISIONS[2:])
def test_a_companys_stored_state_still_works_also_under_a_new_master_key(restore, revision):
    with recording(COMPANY_TOOLS) as upstream:
        servers = SERVERS | {"calendar": {"upstream": upstream.url, "account": ACCOUNT}}
        weir, stored = restore(revision, servers=servers, sign_in=SIGN_IN)
        weir.command("keys", "rotate-master")
        for retired in weir.config_path.parent.glob(".mcpweir/*.retired"):
            retired.unlink()
        weir.restart()
        client = RawClient(f"{weir.url}/mcp/calendar", stored["calendar_token"])

        assert [client.call("show", id=each).get("isError") for each in ("note-7", "note-8")] == [None, True]
        client.call("mail", to="[EMAIL_1]")
        assert upstream.calls[-1]["arguments"] == {"to": "someone@example.com"}
        assert upstream.received[-1]["headers"]["authorization"] == "Bearer third-party-token"
    assert weir.refresh(stored["federated_refresh_token"], client_id=stored["client_id"]).status_code == 200
    browser = Browser()
    page = browser.submit(browser.get(weir.url), username="guarded", password=PASSWORD)
    assert (
        Page(browser.submit(page, code=pyotp.TOTP(stored["second_factor"]).now())).heading
        == "You are signed in"
    )


@pytest.mark.parametrize("revision", REVISIONS[2:])
def test_a_stored_backup_still_restores(restore, revision):
    weir, stored = restore(revision)
    weir.command("user", "remove", "stored")
    weir.command("restore", str(Path(__file__).with_name(f"{revision}.backup.gz")), "--overwrite")
    weir.restart()
    assert weir.machine_token(stored["machine"]).status_code == 200
    assert not weir.accepts(stored["live_access_token"])
    weir.browser_of("stored")


def test_a_fuzzers_report_and_corpus_still_replay(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("fuzz-1"), tmp_path / "stored")
    stored = read_baseline(folder / "report.json").keys()
    with notebook("state-poisoned", "handle-reused", "request-state-forgeable") as (_, url, usual):
        assert fingerprints(run_campaign(url, replay=folder / "report.json", **usual)) == stored
    corpus = Corpus(folder)
    assert (len(corpus.faults), corpus.runs) == (len(stored), 1) == (3, 1)
    assert corpus.sequences
