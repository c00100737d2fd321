"""`mcpweir fuzz` as CI and a person at a terminal use it."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.planted import planted
from mcpweir import OperatorError, assert_no_findings, run_campaign
from mcpweir.demo.processes import free_ports, python_module
from mcpweir_fuzz.checks import CHECKS
from tests.fuzz.campaigns import BRIEF, ROOT, campaign_file, fingerprints, fuzz, script
from tests.support import programs
from tests.support.servers import eventually
from tests.support.tiny_server import Tiny

NOTES = """
    notes = []

    def log(call):
        with open(os.environ.get("LOG", os.devnull), "a") as file:
            print(os.getpid(), ascii(call), file=file)

    @tiny.tool()
    def create_note(text, size: int = 0):
        log([text[:50], size])
        notes.append(text)
        return f"Created note {len(notes)}."

    @tiny.tool()
    def get_note(id: int):
        return {"text": dict(enumerate(notes, 1))[id]}
    """
QUICK = ["--yes", "--seed=1", "--max-sequences=0", "--check=handle-predictable"]


def mcpweir_fuzz(*arguments, **options):
    command = python_module("mcpweir", "fuzz", *map(str, arguments))
    return subprocess.run(
        command, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL, **options
    )


def test_report_baseline_and_replay(tmp_path):
    server, report = ["--", *script(tmp_path, NOTES)], tmp_path / "report.json"
    first = mcpweir_fuzz(*QUICK, "--format=json", "--output", report, *server)
    assert (first.returncode, first.stdout) == (1, "")
    assert "create_note, get_note" in first.stderr
    (finding,) = json.loads(report.read_text())["findings"]
    assert (finding["check"], finding["severity"]) == ("handle-predictable", "medium")

    known = mcpweir_fuzz(*QUICK, "--baseline", report, "--format=JSON", *server)
    assert (known.returncode, json.loads(known.stdout)["known"][0]["fingerprint"]) == (
        0,
        finding["fingerprint"],
    )

    report.write_text(json.dumps(finding), encoding="utf-16")
    replayed = mcpweir_fuzz("--yes", "--replay", report, "--fail-on=high", *server)
    assert (replayed.returncode, replayed.stdout.split()[:2]) == (0, ["MEDIUM", "handle-predictable"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "SERVER"], "agree with --yes"),
        (["--yes", "--", "/no/such/program"], "could not be started"),
        (["--yes", "--", sys.executable, "-c", "exit('it is broken')"], "it is broken"),
        (["--env=API_KEY=the-token-itself", "--", "sh", "-c", "echo bad $API_KEY >&2"], "bad [secret]"),
        (["--yes", "URL"], "cannot be reached"),
        (["URL", "--identity", "alice=the-token-itself"], "environment variable that should hold"),
        (["URL", "--output", "no/folder/report.txt"], "cannot be written"),
        (["URL", "--", "SERVER"], "Give one target"),
    ],
)
def test_what_cannot_run_exits_2(arguments, message, tmp_path):
    words = {"SERVER": script(tmp_path, NOTES), "URL": [f"http://127.0.0.1:{free_ports(1)[0]}/mcp"]}
    done = mcpweir_fuzz(*(word for each in arguments for word in words.get(each, [each])), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "the-token-itself" not in done.stderr


def test_a_terminal_is_asked_shows_progress_and_ctrl_c_leaves_a_report(tmp_path):
    ours, theirs = pty.openpty()
    log, shown = tmp_path / "log", bytearray()
    command = python_module(
        "mcpweir", "fuzz", "--no-sandbox", "--format=json", f"--env=LOG={log}", "--", *script(tmp_path, NOTES)
    )
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "150", "TMPDIR": str(tmp_path)}

    def screen_has(text):
        shown.extend(os.read(ours, 65536))
        return text in shown

    with subprocess.Popen(
        command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, env=environment
    ) as campaign:
        eventually(lambda: screen_has(b"Go ahead?"), 30)
        assert not log.exists()
        os.write(ours, b"y\n")
        eventually(lambda: screen_has(b"findings 1"), 30)
        campaign.send_signal(signal.SIGINT)
        report = json.loads(campaign.communicate(timeout=30)[0])
    assert all(each in shown for each in (b"calls/s", b"tools 2/2", b"live handles"))
    assert (campaign.returncode, report["errors"]) == (2, ["The campaign was interrupted."])
    assert [each["check"] for each in report["findings"]] == ["handle-predictable"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "server.py"]
    for process in {line.split()[0] for line in log.read_text().splitlines()}:
        assert not Path("/proc", process).exists()


def test_a_server_that_dies_leaves_a_report():
    with planted("notebook", ["crash", "handle-reused"]) as (url, options):
        report = run_campaign(url, checks=["crash", "handle-reused"], **BRIEF | options)
    assert [(each.check, each.confidence) for each in report.worst_first] == [
        ("crash", "medium"),
        ("handle-reused", "high"),
    ]
    assert [report.exit_code(each.severity) for each in report.worst_first] == [1, 1]
    assert "no longer answers" in report.errors[0]


def test_a_replay_that_cannot_get_to_the_fault_is_not_a_fix(tmp_path):
    path = tmp_path / "report.json"
    mcpweir_fuzz(*QUICK, "--format=json", "--output", path, "--", *script(tmp_path, NOTES))
    broken = script(tmp_path, NOTES.replace('f"Created note {len(notes)}."', '"Error: the disk is full."'))
    assert "the disk is full" in run_campaign(broken, replay=path).errors[0]


def test_a_seed_makes_the_same_calls(tmp_path):
    def calls(seed, name):
        options = {"seed": seed, "max_sequences": 15, "env": {"LOG": str(tmp_path / name)}}
        run_campaign(
            script(tmp_path, NOTES), checks=["state-leak"], allow_write=[tmp_path], **BRIEF | options
        )
        return [line.partition(" ")[2] for line in (tmp_path / name).read_text().splitlines()]

    assert calls(1, "first") == calls(1, "again") != calls(2, "other")


def test_the_next_run_resumes_the_corpus(tmp_path):
    server, options = (
        script(tmp_path, NOTES),
        BRIEF | {"corpus": tmp_path / "corpus", "checks": ["handle-predictable"]},
    )
    first = run_campaign(server, **options | {"max_sequences": 10})
    saved = json.loads((tmp_path / "corpus/corpus.json").read_text())
    second = run_campaign(server, **options)
    again = json.loads((tmp_path / "corpus/corpus.json").read_text())
    assert fingerprints(first) == fingerprints(second)
    assert second.summary["calls"] < first.summary["calls"]
    assert len(saved["faults"]) == 1 < len(saved["sequences"])
    assert again == saved | {"runs": 2}

    (tmp_path / "corpus/corpus.json").write_text('{"version": 2}')
    with pytest.raises(OperatorError, match="not a version 1 corpus"):
        run_campaign(server, **options)


def test_a_reset_hook_lets_lasting_damage_be_replayed(tmp_path):
    tiny, store = Tiny(), tmp_path / "store"

    @tiny.tool()
    def add_amount(amount):
        with store.open("a", errors="replace") as file:
            print(repr(amount), file=file)
        return "Added."

    @tiny.tool()
    def list_amounts():
        lines = store.read_text().splitlines() if store.exists() else []
        return "Error: an amount is empty" if "''" in lines else lines

    file = campaign_file(tmp_path, hooks={"reset": ["rm", "-f", "store"], "restart": ["true"]})
    (finding,) = fuzz(tiny, "state-poisoned", campaign=file).findings
    assert (finding.confidence, finding.evidence["survives_restart"]) == ("high", True)


def test_the_pytest_helper(tmp_path):
    server, options = script(tmp_path, NOTES), BRIEF | {"checks": ["handle-predictable"]}
    assert len(assert_no_findings(server, fail_on="high", **options).findings) == 1
    with pytest.raises(AssertionError, match="MEDIUM  handle-predictable"):
        assert_no_findings(server, **options)


def test_a_real_server():
    command = [programs.node(), programs.NODE_PROJECT / "node_modules/.bin/mcp-server-memory"]
    kept = {"exclude": ["*_relations", "*_observations"], "env": {"MEMORY_FILE_PATH": "{state}/m.jsonl"}}
    report = run_campaign(command, checks=["state-lost-write"], **BRIEF | kept)
    assert [each.tools[0] for each in report.findings] == ["create_entities"]


@pytest.mark.parametrize("check", [check.rule.id for check in CHECKS])
def test_each_check_has_its_file_its_test_and_its_section(check):
    name = check.replace("-", "_")
    assert Path(ROOT, f"fuzz/mcpweir_fuzz/checks/{name}.py").exists()
    assert Path(ROOT, f"tests/fuzz/checks/test_{name}.py").exists()
    assert f"### `{check}`" in Path(ROOT, "docs/fuzz-checks.md").read_text()
