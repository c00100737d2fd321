import json
import os
import shutil

import pytest

from mcpweir_core.audit.reading import records
from mcpweir_core.errors import OperatorError, UnavailableError
from tests.gateway.conftest import POLICY
from tests.support.deployment import PASSWORD
from tests.support.raw_client import RawClient
from tests.support.recording import result


@pytest.fixture
def upstream(recorders):
    recorders["modern"].reset()
    return recorders["modern"]


@pytest.fixture
def weir(deploy, upstream):
    weir = deploy(
        servers={"shop": {"upstream": upstream.url}},
        policy=POLICY,
        audit_log={"folder": "log", "rotate_at_mib": 1},
    )
    weir.folder = weir.config_path.with_name("log")
    return weir


def test_record_is_written_before_the_call_and_holds_no_value(weir, upstream):
    token = weir.start().gateway_token("shop", user := weir.add_user("staff"))
    client, seen = RawClient(f"{weir.url}/mcp/shop", token), []
    upstream.answer = lambda request: (
        seen.append(list(records(weir.folder))[-1]) or result(content=[])(request)
    )
    client.call("refund", amount=5, note="private-note")
    assert (
        seen[0].items() >= {"name": user, "target": "refund", "rules": ["staff"], "forwarded": True}.items()
    )
    client.call("refund", amount=500)
    client.call("wipe")
    client.request("resources/read", uri="doc://public/private-name")
    for _ in range(50):
        assert client.post(client.body("tools/list"), {"Authorization": "Bearer junk"}).status_code == 401
    weir.stop()

    assert [(record["effect"], record["rules"]) for record in weir.records("call")] == [
        ("allow", ["staff"]),
        ("deny", ["large"]),
        ("deny", ["no-wipe"]),
        ("allow", ["staff"]),
    ]
    assert {"user.added", "sign_in", "consent", "token.issued"} < {
        record["event"] for record in weir.records("")
    }
    counts = [record["count"] for record in weir.records("token.refused")]
    assert (sum(counts), len(counts) <= 2) == (50, True)
    everything = "".join(path.read_text() for path in weir.folder.iterdir())
    assert [secret for secret in ("private-", token, PASSWORD) if secret in everything] == []
    assert weir.command("log", "show", "--effect=deny", "--last=1").endswith(
        "target=wipe effect=deny rules=no-wipe\n"
    )
    assert "are intact" in weir.command("log", "verify")


def test_call_that_cannot_be_logged_is_refused_and_the_chain_goes_on(weir, upstream, monkeypatch):
    client, write = (
        RawClient(f"{weir.url}/mcp/shop", weir.start().gateway_token("shop", groups=["staff"])),
        os.write,
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            os, "write", lambda file, data: write(file, data[:20] if data.startswith(b'{"seq"') else data)
        )
        assert client.post(client.body("tools/call", name="echo")).status_code == 503
        assert weir.machine_token(weir.add_client("--server=shop")).status_code == 503
    assert upstream.received == []
    assert client.call("echo")["content"] == []
    weir.stop()
    assert "are intact" in weir.command("log", "verify")


def test_no_call_runs_once_the_folder_is_gone(weir, upstream):
    client = RawClient(f"{weir.url}/mcp/shop", weir.start().gateway_token("shop", groups=["staff"]))
    shutil.rmtree(weir.folder)
    weir.folder.write_text("a file")
    assert (client.call("echo")["code"], weir.http.get("/readyz").status_code, upstream.received) == (
        -32603,
        503,
        [],
    )
    weir.folder.unlink()
    assert (weir.http.get("/readyz").status_code, client.call("echo")["content"]) == (200, [])


def test_folder_that_cannot_be_written_is_noticed_at_once(weir):
    weir.folder.write_text("a file")
    with weir.store() as store, pytest.raises(UnavailableError, match="audit log cannot be written"):
        store.audit.record("call")


@pytest.fixture
def segments(weir):
    with weir.store() as store:
        for number in range(30):
            store.audit.record("call", number=number, padding="x" * 100_000)
    found = sorted(weir.folder.iterdir())
    assert len(found) == 3
    return found


def edit(path, change):
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))


@pytest.mark.parametrize(
    ("tamper", "problem"),
    [
        (
            lambda files: edit(
                files[1], lambda lines: [line.replace(b'"number":12', b'"number":99') for line in lines]
            ),
            ":3: was changed",
        ),
        (lambda files: edit(files[0], lambda lines: lines[:2] + lines[3:]), ":3: was changed"),
        (
            lambda files: edit(files[0], lambda lines: [lines[0], lines[2], lines[1], *lines[3:]]),
            ":2: was changed",
        ),
        (lambda files: edit(files[2], lambda lines: [*lines, lines[-1]]), "was changed"),
        (lambda files: edit(files[2], lambda lines: lines[:-1]), "records 33 to 33 are missing"),
        (lambda files: edit(files[2], lambda lines: [*lines[:-1], lines[-1][:50]]), "was changed"),
        (lambda files: edit(files[0], lambda lines: lines[:-1]), "are missing"),
        (lambda files: shutil.copy(files[0], str(files[0]).replace("1.jsonl", "0.jsonl")), "does not belong"),
        (lambda files: shutil.copy(files[0], files[0].with_name("1" + files[0].name[1:])), "renamed"),
        (
            lambda files: edit(files[0], lambda lines: [lines[0].replace(b'n":1', b'n":2'), *lines[1:]]),
            ":1: was",
        ),
        (lambda files: files[0].unlink(), "are missing"),
        (lambda files: files[2].unlink(), "are missing"),
        (lambda files: [file.unlink() for file in files], "records 1 to 33 are missing"),
    ],
)
def test_tampering_shows(weir, segments, tamper, problem):
    tamper(segments)
    assert problem in json.dumps(weir.command("log", "verify", "--format", "json", exit_code=1)["problems"])


def test_pruned_log_still_verifies_although_its_writer_lives_on(weir, clock):
    with weir.store() as store:
        for number in range(3):
            store.audit.record("call", number=number)
            store.audit.sync()
            clock.shift(3 * 86400)
        os.utime(max(weir.folder.iterdir()), (0, 0))
        assert weir.command("log", "prune", "--older-than=4d") == "Deleted 2 files.\n"
        assert [record["number"] for record in weir.records("call")] == [2]
        assert "are intact" in weir.command("log", "verify")
        clock.shift(3 * 86400)
        weir.command("log", "prune", "--older-than=4d")
        store.audit.record("call", number=3)
    assert "are intact" in weir.command("log", "verify")
    min(weir.folder.iterdir()).unlink()
    with pytest.raises(OperatorError, match="could hide"):
        weir.command("log", "prune", "--older-than=4d")
