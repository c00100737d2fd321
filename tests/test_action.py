"""The step of the GitHub Action that runs mcpweir, as a runner would run it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.deployment import ALLOW_ALL
from tests.support.recording import recording

ACTION = YAML(typ="safe").load(Path(__file__).parents[1] / "action.yml")


@pytest.fixture
def run(tmp_path):
    (tmp_path / "mcpweir").symlink_to(Path(sys.executable).parents[1])

    def run(command, arguments):
        inputs = {
            "COMMAND": command,
            "ARGUMENTS": arguments,
            "REPORT": "out.sarif",
            "RUNNER_TEMP": str(tmp_path),
        }
        script = ["bash", "-eo", "pipefail", "-c", ACTION["runs"]["steps"][-1]["run"]]
        return subprocess.run(script, cwd=tmp_path, env=os.environ | inputs, capture_output=True, text=True)

    return run


def test_an_audit_writes_sarif_and_fails_on_a_finding(run, tmp_path):
    (tmp_path / "policy.yaml").write_text(ALLOW_ALL)
    with recording({"erase": {"type": "object"}}) as upstream:
        fleet = {"issuer": "http://127.0.0.1:8400", "servers": {"shop": {"upstream": upstream.url}}}
        (tmp_path / "my fleet.yaml").write_text(json.dumps(fleet))
        outcome = run("audit", "-c 'my fleet.yaml'")
    assert outcome.returncode == 1, outcome.stderr
    assert json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]


def test_inputs_are_not_run_by_the_shell(run, tmp_path):
    assert [
        run(*inputs).returncode for inputs in (("fuzz", "$(touch ran); touch ran"), ("touch ran", ""))
    ] == [2, 2]
    assert not (tmp_path / "ran").exists()
