"""The sandbox in `fuzz` and `scan`."""

import socket
import sys

import pytest
from typer.testing import CliRunner

from mcpweir import cli, run_campaign
from mcpweir.sandboxing import SandboxOptions
from mcpweir_core import egress
from mcpweir_core.errors import OperatorError
from tests.fuzz.campaigns import BRIEF, script
from tests.support import programs

QUICK = ("fuzz", "--yes", "--check=crash", "--max-sequences=0")


def mcpweir(*arguments):
    result = CliRunner().invoke(cli.app, [*map(str, arguments)])
    return result.exit_code, " ".join(result.output.split()) + str(result.exception or "")


def server(folder, start):
    return script(folder, f"{start}\ntiny.tool()(lambda: 'Done.')")


def test_fuzz_confines_by_default_and_says_what_to_grant(tmp_path):
    (note := tmp_path / "note").write_text("")
    command = ["--", *server(tmp_path, f"open({str(note)!r})")]
    code, output = mcpweir(*QUICK, *command)
    assert (code != 0, f"It cannot see {note}. If it should, grant --allow-read PATH" in output) == (
        True,
        True,
    )
    assert mcpweir(*QUICK, "--allow-read", note, *command)[0] == 0
    assert mcpweir(*QUICK, "--no-sandbox", *command)[0] == 0


def test_scan_confines_when_asked(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        start = f"import socket; socket.create_connection({listener.getsockname()})"
        command = ["--fail-on=critical", "--", *server(tmp_path, start)]
        code, output = mcpweir("scan", "--sandbox", *command)
        assert (code, "It tried the network, which --allow-network grants." in output) == (2, True)
        assert [mcpweir("scan", *given, *command)[0] for given in ([], ["--allow-network"])] == [0, 0]


def test_the_config_in_a_granted_folder_stays_hidden(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mcpweir.yaml").write_text("issuer: http://127.0.0.1:8400\nname: ${file:name}\n")
    for name in ("name", "note"):
        (tmp_path / name).write_text("text")
    command = ["--", sys.executable, "-c", "import os; exit(str(os.listdir()))"]
    assert "'name'" in mcpweir("scan", *command)[1]
    assert "exited: ['note']" in mcpweir("scan", "--allow-read=.", *command)[1]
    assert "cannot be granted for writing" in mcpweir("scan", "--allow-write=.", *command)[1]
    (tmp_path / "mcpweir.yaml").write_text("issuer: ${NOT_SET_HERE}\nname: ${file:name}\n")
    assert "while the config does not load" in mcpweir("scan", "--allow-read=.", *command)[1]
    assert "exited: ['note']" in mcpweir("scan", "--allow-read=note", *command)[1]


def test_the_config_in_a_granted_folder_does_not_choose_the_proxy(tmp_path):
    config = "issuer: http://127.0.0.1:8400\nnetwork: {proxy: 'http://proxy.example:3128'}\n"
    (tmp_path / "mcpweir.yaml").write_text(config)
    before = egress.current()
    hidden = SandboxOptions(allow_read=[tmp_path]).chosen_sandbox(by_default=False).hidden
    assert (tmp_path / "policy.yaml" in hidden, egress.current()) == (True, before)


def test_a_server_that_could_not_store_anything_does_not_pass():
    command = [programs.node(), programs.NODE_PROJECT / "node_modules/.bin/mcp-server-memory"]
    report = run_campaign(
        command, checks=["state-lost-write"], exclude=["*_relations", "*_observations"], **BRIEF
    )
    (error,) = report.errors
    assert all(each in error for each in ("The sandbox stopped create_entities", "{state}", "--allow-write"))


def test_without_bubblewrap_fuzz_says_so_and_refuses_if_it_was_asked_for(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PATH", str(tmp_path))
    command, options = server(tmp_path, ""), BRIEF | {"checks": ["crash"]}
    assert run_campaign(command, **options).errors == []
    assert "The server is not sandboxed" in caplog.text
    with pytest.raises(OperatorError, match="install the package bubblewrap"):
        run_campaign(command, sandbox=True, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fuzz", "--no-sandbox", "--allow-network", "--", "true"], "grants would limit nothing"),
        (["fuzz", "--sandbox", "a-server"], "is for a command"),
        (["scan", "--sandbox", "tools.json"], "is for a command"),
        (["fuzz", "--", "no-such-program"], "no-such-program: no such program"),
    ],
)
def test_options_that_make_no_sense_are_refused(arguments, message):
    assert message in mcpweir(*arguments)[1]
