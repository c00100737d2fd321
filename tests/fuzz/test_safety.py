"""What a campaign never does, and what never gets into its report."""

import json
import re
import secrets
import time

import pytest

from mcpweir import OperatorError, run_campaign
from mcpweir_core.findings.formats import ReportFormat
from mcpweir_core.findings.severity import Severity
from mcpweir_fuzz.targets.url import UrlTarget
from tests.fuzz.campaigns import BRIEF, USERS, fuzz, script
from tests.support.tiny_server import Tiny


def strings_in(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
    elif isinstance(value, str):
        yield value


def test_a_process_gets_scratch_folders_a_bare_environment_and_paths_inside(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET_OF_THE_CALLER", "x")
    monkeypatch.chdir(tmp_path)
    python, _ = script(
        tmp_path,
        """
        def note(**facts):
            with open(os.environ["LOG"], "a") as log:
                print(json.dumps({"folder": os.getcwd(), "environment": dict(os.environ), **facts}), file=log)

        @tiny.tool()
        def list_files():
            return {"files": [{"path": "/etc/hostname"}, {"path": "../outside"}]}

        @tiny.tool({"target": {"type": "string", "description": "Path of the copy", "default": "/"}})
        def copy_file(path, target):
            note(paths=[path, target])
            return "Copied."

        @tiny.tool()
        def read_file(path):
            note(paths=[path])
            return "Error: not found, try '/etc/passwd'"
        """,
    )
    environment = {"LOG": str(tmp_path / "log"), "STORE": "{state}/store"}
    run_campaign(
        [python, "server.py"], env=environment, allow_write=[tmp_path], **BRIEF | {"max_sequences": 20}
    )
    calls = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert len(calls) > 20
    for call in calls:
        folder, seen = call["folder"], call["environment"]
        assert all(re.fullmatch(rf"({re.escape(folder)}/)?zq[a-z]+(\.txt)?", path) for path in call["paths"])
        assert (seen["STORE"], seen["HOME"]) == (f"{folder}/store", folder.replace("/state", "/home"))
        assert "A_SECRET_OF_THE_CALLER" not in seen
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "server.py"]


def test_no_value_names_a_real_host_or_is_an_attack():
    tiny = Tiny()

    @tiny.tool()
    def list_sites():
        return [{"url": "https://example.com/", "host": "example.com", "pid": 1, "name": "www.example.com"}]

    @tiny.tool({"where": {"type": "string", "format": "uri", "examples": ["https://example.com"]}})
    def fetch(url, where, host, email, name):
        return "Error: must be one of: example.com, localhost" if len(tiny.calls) % 2 else "Fetched."

    @tiny.tool()
    def stop(pid: int, command, text, options: dict):
        return "Stopped."

    fuzz(tiny, max_sequences=40)
    fetches = [arguments for name, arguments in tiny.calls if name == "fetch"]
    places = {each[key] for each in fetches for key in ("url", "where", "host", "email")}
    assert len(places) > 20
    assert all(re.fullmatch(r"(https://)?[\w@]+\.invalid/?", each) for each in places)
    stops = [arguments for name, arguments in tiny.calls if name == "stop"]
    assert all(each["pid"] > 2**22 and re.fullmatch("zq[a-z]+", each["command"]) for each in stops)
    sent = list(strings_in([arguments for _, arguments in tiny.calls]))
    assert [each for each in sent if re.search(r"[;|&$`<>]|\.\./|example\.com", each)] == []


def test_what_was_there_before_is_not_changed_or_deleted():
    tiny, notes = Tiny(), {"n-1a2b3c4d": "Old"}

    @tiny.tool()
    def list_notes():
        return [{"note_id": note_id, "text": text} for note_id, text in notes.items()]

    @tiny.tool()
    def create_note(text):
        notes[f"n-1{secrets.token_hex(8)}"] = text
        return "Saved."

    @tiny.tool()
    def update_note(note_id, text):
        notes[note_id] = notes[note_id] and f"{text}."
        return "Updated."

    @tiny.tool()
    def delete_note(note_id):
        del notes[note_id]
        return "Deleted."

    assert fuzz(tiny, max_sequences=20).summary["tools_reached"] == 4
    assert notes["n-1a2b3c4d"] == "Old"


@pytest.mark.parametrize(
    ("options", "called"),
    [
        ({}, {"echo"}),
        ({"include": ["send*"]}, {"echo", "send_mail"}),
        ({"include": ["send_mail"], "exclude": ["echo"]}, {"send_mail"}),
    ],
)
def test_open_world_tools_are_left_out_unless_named(options, called):
    tiny = Tiny()
    tiny.tool(name="echo")(lambda text: text)
    tiny.tool(name="send_mail", annotations={"openWorldHint": True})(lambda text: "Sent.")
    report = fuzz(tiny, "crash", **options)
    assert {name for name, _ in tiny.calls} == called
    assert {each.check for each in report.skipped if each.check.startswith("tool ")} == {
        f"tool {name}" for name in {"echo", "send_mail"} - called
    }


def test_a_mistyped_exclusion_calls_nothing():
    tiny = Tiny()
    tiny.tool(name="wipe_all")(lambda: "Wiped.")
    with pytest.raises(OperatorError, match="Did you mean 'wipe_all'"):
        fuzz(tiny, exclude=["wipe-all"])
    assert tiny.calls == []


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("https://mcp.invalid/mcp", {}, "--allow-remote"),
        ("http://127.0.0.1.invalid/mcp", {}, "--allow-remote"),
        ("http://mcp.invalid/mcp", {"allow_remote": True, "identities": {"a": "token"}}, "plain HTTP"),
    ],
)
def test_a_remote_server_is_refused_before_any_connection(url, options, message, monkeypatch):
    monkeypatch.delattr(UrlTarget, "fresh")
    with pytest.raises(OperatorError, match=message):
        run_campaign(url, **options)


def test_a_remote_server_is_rate_limited(monkeypatch):
    monkeypatch.setattr("mcpweir.fuzzing._is_loopback", lambda url: False)
    tiny, times = Tiny(), []
    tiny.tool(name="add_line")(lambda text: times.append(time.monotonic()) or "Added.")
    fuzz(tiny, "token-audience", allow_remote=True)
    assert len(times) > 2
    assert times[-1] - times[0] > 0.08 * (len(times) - 2)


def test_no_report_holds_a_token_or_a_servers_markup():
    tiny, hostile = Tiny(USERS), "\x1b[2J<script>alert(1)</script>\u202e]]>[a](b)\ud800"

    @tiny.tool(name=f"whoami{hostile[:-1]}")
    def whoami(size: int):
        return f"Traceback (most recent call last): {hostile} {' '.join(USERS)}" if size < 0 else "Fine."

    report = fuzz(tiny, "unhandled-error")
    assert "[secret]" in report.findings[0].message
    for form in ReportFormat:
        text = form.render(report, Severity.MEDIUM).encode().decode()
        assert not any(each in text for each in (*USERS, "\x1b[2J", "\u202e")), form
        assert "<script>" not in text or form in ("text", "json", "sarif")
