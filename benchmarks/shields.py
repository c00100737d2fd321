"""Fuzz, emit a policy, serve it, and fuzz again with a new seed: `shields [SECONDS] [SERVER...]`."""

import contextlib
import logging
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import ordinary_work
from benchmarks.deployment import Deployment, deployed
from benchmarks.fuzz_real import server_named
from benchmarks.named_users import trusting_the_gateway
from mcpweir import run_campaign
from mcpweir_core.findings.finding import Finding, Report
from tests.support.depot import Depot
from tests.support.notebook import FAULTS, Notebook
from tests.support.servers import serving

ROOT = Path(__file__).parents[1]
SERVERS = ("notebook-stdio", "notebook-http", "memory-2025.4.25", "taskmanager", "todo", "depot-http")
ALLOW_ALL = {
    "version": 1,
    "rules": [{"id": "all", "tools": ["*/*"], "resources": ["*/*"], "prompts": ["*/*"], "effect": "allow"}],
}
SEQUENCES = 10  # so that the work ends a campaign, and not the time
DECISIVE = ("learning", "state-poisoned", "state-leak", "handle-cross-user", "state-lost-write")
FAMILIES = ("poisoning", "cross-user", "lost writes")


class Server(NamedTuple):
    target: Any  # for a campaign that calls it directly
    options: dict[str, Any]
    entry: dict[str, Any]  # in the gateway's config


@contextlib.contextmanager
def started(name: str) -> Iterator[Server]:
    """With empty state. A stdio server is shared, since a process for each user would hide its faults."""
    if name.endswith("-http"):
        faults = [each for each in FAULTS if each not in ("crash", "hang")]  # nothing here would restart it
        server = (Depot if name == "depot-http" else Notebook)(*faults)
        with serving(trusting_the_gateway(server)) as port:
            url = f"http://127.0.0.1:{port}/mcp"
            yield Server(url, {"identities": server.tokens}, {"upstream": url, "mint_token": True})
        return
    if name == "notebook-stdio":
        command = [sys.executable, "-m", "tests.support.notebook", "stdio"]
        # With its cache of deleted notes, a reused id would show one to the next user. No shield can tell.
        command += [f"--fault={each}" for each in FAULTS if each != "handle-reused"]
        env = {"PYTHONPATH": str(ROOT)}
    else:
        command, env = server_named(name)
    yield Server(
        command, {"env": env, "allow_read": [ROOT]}, {"command": command, "env": env, "shared": True}
    )


def family_of(finding: Finding) -> str:
    if finding.check == "state-lost-write" and finding.evidence.get("concurrent"):
        return "lost writes"
    is_cross_user = finding.check in ("state-leak", "handle-cross-user", "request-state-cross-user")
    return "cross-user" if is_cross_user else "poisoning" if finding.check == "state-poisoned" else "other"


def counts(report: Report) -> str:
    found = Counter(map(family_of, report.findings))
    is_cut_short = any(each.check in DECISIVE and "time ran out" in each.reason for each in report.skipped)
    return " / ".join(str(found[each]) for each in FAMILIES) + " (out of time)" * is_cut_short


def work(name: str, weir: Deployment) -> str:
    script = getattr(ordinary_work, name.partition("-")[0], None)
    if script is None:
        return "no script"
    secrets = {"bench": weir.secret, "other": weir.add_client("other")}
    tokens = {user: weir.token_of(user, secret) for user, secret in secrets.items()}
    try:
        ordinary_work.run_work(script, f"{weir.issuer}/mcp/app", tokens)
    except* Exception as errors:
        script = errors
    return f"FAILED: {script!r}" if isinstance(script, Exception) else "succeeds"


def row(name: str, seconds: float, policy: Path) -> str:
    campaign = partial(run_campaign, max_time=seconds, max_sequences=SEQUENCES)
    with started(name) as server:
        first = campaign(server.target, seed=1, emit_policy=policy, **server.options)
    with started(name) as server, deployed(servers={"app": server.entry}, policy=ALLOW_ALL) as weir:
        control = campaign("app", config=weir.config, seed=2)
    with started(name) as server, deployed(servers={"app": server.entry}, policy=policy) as weir:
        second = campaign("app", config=weir.config, seed=2)
        worked = work(name, weir)
    for label, report in (("first", first), ("control", control), ("second", second)):
        print(name, label, dict(report.summary), *report.errors, file=sys.stderr)
    for skipped in second.skipped:
        print(name, "not checked:", skipped.check, skipped.reason, file=sys.stderr)
    for finding in second.findings:
        print(name, "left:", finding.check, finding.message, file=sys.stderr)
    reach = (
        f"{second.summary['tools_reached']} of {first.summary['tools']} in {second.summary['calls']:,} calls"
    )
    left = ", ".join(f"`{each}`" for each in sorted({each.check for each in second.findings})) or "none"
    return (
        f"| {name} | {counts(first)} | {counts(control)} | {counts(second)} | {reach} | {worked} | {left} |"
    )


def main(seconds: float, names: list[str]) -> None:
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # the planted faults raise
    folder = Path(tempfile.mkdtemp(prefix="mcpweir-shields-"))
    print(f"Findings as {' / '.join(FAMILIES)}. The policies are in {folder}.\n")
    print("| Server | Directly | Allow-all | Shielded | Tools reached | Ordinary work | Checks left |")
    print("|---" * 7 + "|")
    for name in names:
        print(row(name, seconds, folder / f"{name}.yaml"), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:] or list(SERVERS))
