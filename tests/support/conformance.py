"""Runs the server scenarios of the official MCP conformance suite."""

import json
import re
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tests.support import programs

SUITE = programs.NODE_PROJECT / "node_modules/@modelcontextprotocol/conformance"
BEST_TO_WORST = ["INFO", "SUCCESS", "SKIPPED", "WARNING", "FAILURE"]


def required_scenarios(revision) -> list[str]:
    programs.node()  # skips or fails when the suite is not installed
    return YAML(typ="safe").load(SUITE / "requirements" / f"{revision}.yaml")["server"]


def run_scenarios(url, revision, folder) -> dict[str, dict[str, str]]:
    """Scenario -> check id -> status, unscored scenarios included. A repeated id has its worst status."""
    earlier = set(Path(folder).glob("server-*"))
    command = [programs.node(), SUITE / "dist/index.js", "server", "--url", url]
    command += ["--requirements", revision, "-o", folder]
    # The exit status is not checked: failed scenarios are part of the answer.
    run = subprocess.run(command, capture_output=True, text=True, timeout=600)
    scenarios = {}
    for output in sorted(set(Path(folder).glob("server-*")) - earlier):
        name = re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT[\d-]+Z", output.name)[1]
        file = output / "checks.json"
        # A scenario that throws writes no checks, and must not look clean.
        checks = json.loads(file.read_bytes()) if file.exists() else [{"id": name, "status": "FAILURE"}]
        checks.sort(key=lambda check: BEST_TO_WORST.index(check["status"]))
        scenarios[name] = {check["id"]: check["status"] for check in checks}
    if not scenarios:
        raise RuntimeError(f"The conformance suite ran no scenario:\n{run.stdout}{run.stderr}")
    return scenarios
