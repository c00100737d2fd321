"""What only one replica can serve, behind nginx as users configure it. And the audit logs of two."""

import re
import shutil
import sys

import pytest

from mcpweir_core.errors import OperatorError
from tests.support import stdio_server
from tests.support.postgresql import sql
from tests.support.raw_client import ERAS, RawClient
from tests.support.recording import recording

STDIO = {"command": [sys.executable, stdio_server.__file__, "refuse"]}


@pytest.fixture(scope="module")
def upstream():
    with recording({"echo": {"type": "object"}}, "legacy") as upstream:
        yield upstream


@pytest.fixture(scope="module")
def weir(deploy_replicas, upstream):
    servers = {
        "notes": STDIO | {"env": {"FILE": "{state}/notes"}},
        "clock": STDIO,
        "anywhere": STDIO | {"sticky": False},
        "older": {"upstream": upstream.url},
        "browser": {"upstream": upstream.url, "sticky": True},
    }
    return deploy_replicas(servers=servers, sticky=["notes", "clock", "browser"]).start()


def client_of(weir, server, era="modern"):
    return RawClient(f"{weir.url}/mcp/{server}", weir.gateway_token(server), era)


def call_at(replica, client, tool):
    request = client.options(client.body("tools/call", name=tool, arguments={}))
    return replica.http.post(f"/mcp/{client.url.rpartition('/')[2]}", **request)


def pid_of(answer):
    return answer.json()["result"]["structuredContent"]["pid"]


@pytest.mark.parametrize("era", ERAS)
def test_stdio_server_has_one_process_and_the_other_replica_refuses(weir, era):
    client = client_of(weir, "notes", era)
    assert len({pid_of(call_at(weir, client, "about")) for _ in range(4)}) == 1
    misdirected = call_at(weir.b, client, "about")
    assert misdirected.status_code == (421 if era == "modern" else 200)
    assert "served by another replica" in misdirected.json()["error"]["message"]
    assert not list(weir.b.config_path.parent.glob(".mcpweir/servers/notes/*/state"))


def test_stdio_server_that_is_not_sticky_runs_on_both(weir):
    client = client_of(weir, "anywhere")
    assert len({pid_of(call_at(weir, client, "about")) for _ in range(4)}) == 2


@pytest.mark.parametrize(("server", "era"), [("older", "legacy"), ("browser", "modern")])
def test_older_server_sees_one_session(weir, upstream, server, era):
    client = client_of(weir, server, era)
    upstream.reset()
    for _ in range(4):
        client.call("echo")
    assert len(upstream.received) == 4
    assert len({each["headers"]["mcp-session-id"] for each in upstream.received}) == 1


def test_sticky_http_server_gets_no_misdirected_call(weir, upstream):
    client = client_of(weir, "browser")
    client.call("echo")
    upstream.reset()
    assert call_at(weir.b, client, "echo").status_code == 421
    assert upstream.calls == []


def verify(replica, exit_code=0):
    return replica.command("log", "verify", "--format", "json", exit_code=exit_code)


def test_each_replica_verifies_and_prunes_its_own_log_and_names_the_other(weir):
    for one, other in (weir.replicas, weir.replicas[::-1]):
        (skipped,) = verify(one)["skipped"]
        assert str(other.config_path.parent) in skipped
    assert "Deleted 0 files" in weir.a.command("log", "prune", "--older-than", "2d")


def test_failover_waits_for_the_lease_and_never_leaves_state_behind_unasked(weir):
    clock, notes = client_of(weir, "clock"), client_of(weir, "notes")
    first = [pid_of(call_at(weir, client, "about")) for client in (clock, notes)]
    weir.a.stop()
    assert call_at(weir, clock, "about").status_code == 421
    sql(weir.settings["database"], "UPDATE server_homes SET held_until = held_until - 15")
    assert pid_of(call_at(weir, clock, "about")) not in first
    assert call_at(weir, notes, "about").status_code == 421
    assert "mcpweir rehome notes" in weir.b.log_path.read_text()
    weir.b.command("rehome", "notes")
    assert pid_of(call_at(weir, notes, "about")) not in first


def test_deleted_log_shows_on_its_own_replica_until_that_is_forgotten(weir, monkeypatch):
    weir.a.stop()
    state = weir.a.config_path.with_name(".mcpweir")
    shutil.rmtree(state / "audit")
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "renamed")
        assert "are missing" in verify(weir.a, exit_code=1)["problems"][0]
    (state / "replica-id").unlink()
    assert "are missing" in verify(weir.a, exit_code=1)["problems"][0]

    (skipped,) = verify(weir.b)["skipped"]
    folder_id = re.search(r"folder (\S+),", skipped)[1]
    with pytest.raises(OperatorError, match="no other replica's"):
        weir.a.command("log", "forget", folder_id)
    weir.b.command("log", "forget", folder_id)
    assert verify(weir.b)["skipped"] == []
    assert weir.b.records("log.forgotten")[0]["subject"] == folder_id


def test_nginx_logs_no_query_when_a_replica_is_down(weir):
    weir.a.stop()
    weir.b.stop()
    assert weir.http.get("/sign-in/corp/callback?code=hunter2").status_code == 502
    logs = "".join(path.read_text() for path in weir.config_path.parents[1].glob("*.log"))
    assert ('"/sign-in/corp/callback" 502' in logs, "hunter2" in logs) == (True, False)
