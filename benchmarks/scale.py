"""Refreshes and gated calls with 1,000 servers and 1,000,000 grants, beside a nearly empty store.

Usage: python -m benchmarks.scale [sqlite] [postgresql]. Linux, with two cores or more.
"""

import contextlib
import json
import os
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import uvloop
from sqlalchemy import update

from benchmarks import filling, gateway, load
from mcpweir.demo.processes import free_ports, python_module, running, wait_for_port
from mcpweir_core.storage import schema
from tests.support.deployment import CALLBACK
from tests.support.postgresql import create_database, postgresql
from tests.support.replicas import Replica

SERVERS, GRANTS = 1000, 1_000_000
FEW_GRANTS = 64  # each connection needs one to refresh
POLICY = {
    "version": 1,
    "rules": [{"id": "staff", "tools": ["*/*"], "when": '"staff" in user.groups', "effect": "allow"}],
    "limits": [gateway.LIMIT],
}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def prepared(folder: Path, database: str | None, upstream: str, servers: int, grants: int) -> Replica:
    folder.mkdir()
    names = ["limited", *(f"server-{number}" for number in range(servers))]
    entries = {name: {"upstream": upstream, "scopes": ["use"]} for name in names}
    weir = Replica(folder, json.dumps(POLICY), database=database, servers=entries)
    options = ["--public", f"--redirect-uri={CALLBACK}", *(f"--server={name}" for name in names)]
    weir.command("client", "add", "app-0", *options)
    with weir.store() as store:
        filling.fill(store, grants, servers, f"{weir.issuer}/mcp/")
        weir.tokens = deque(filling.refresh_tokens(store, "app-0", 10_000))
    return weir


def refreshing(weir: Replica) -> load.Target:
    """The grants take turns, and each request has the token that the last answer for its grant gave."""

    def request() -> bytes:
        body = f"grant_type=refresh_token&client_id=app-0&refresh_token={weir.tokens.popleft()}"
        return load.post(weir.port, "/token", FORM, body)

    def take(answer: bytes) -> None:
        weir.tokens.append(json.loads(answer)["refresh_token"])

    def check(answers: list[bytes]) -> None:
        if len({json.loads(answer)["refresh_token"] for answer in answers}) != len(answers):
            raise RuntimeError("A refresh token did not rotate.")

    return load.Target(weir.port, weir.process.pid, request, check, take)


def calling(server: str) -> Callable[[Replica], load.Target]:
    def target(weir: Replica) -> load.Target:
        bearer = {"Authorization": f"Bearer {weir.gateway_token(server, groups=['staff'])}"}
        return gateway.target(weir.port, weir.process.pid, f"/mcp/{server}", bearer | gateway.MODERN)

    return target


async def compare(name: str, empty: load.Target, full: load.Target) -> None:
    for target in (empty, full):
        await load.measure(target, 32, 1)
    for connections in (1, 32):
        pairs = [[await load.measure(each, connections, 0.5) for each in (empty, full)] for _ in range(9)]
        cells = []
        for side in zip(*pairs, strict=True):
            latency = connections / statistics.median(each.rate for each in side)
            cells.append(f"{latency * 1000:.2f} ms, {load.summary(list(side))}")
        ratio = statistics.median(small.rate / large.rate for small, large in pairs)
        print(f"| {name} | {connections} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)


def start(weir: Replica, core: int) -> str:
    started = time.monotonic()
    weir.launch()
    os.sched_setaffinity(weir.process.pid, {core})
    weir.wait()
    return f"{time.monotonic() - started:.1f} s, {load.resident_bytes(weir.process.pid) >> 20} MiB"


def command(weir: Replica, line: str) -> str:
    started, words = time.monotonic(), python_module("mcpweir", *line.split(), f"-c{weir.config_path}")
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) if found else 0)
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"`mcpweir {line}` failed.")
    return f"{time.monotonic() - started:.1f} s, {peak >> 10} MiB"


def sweep(weir: Replica) -> str:
    """Of a hundredth of the grants."""
    with weir.store() as store, store.database.transaction() as connection:
        connection.execute(update(schema.grants).filter_by(client_id="app-2").values(expires_at=0))
    started = time.monotonic()
    weir.keep_up()
    return f"{time.monotonic() - started:.1f} s"


def measure(folder: Path, new_database: Callable[[], str | None], upstream: str, core: int) -> None:
    empty = prepared(folder / "empty", new_database(), upstream, 1, FEW_GRANTS)
    full = prepared(folder / "full", new_database(), upstream, SERVERS, GRANTS)
    with contextlib.ExitStack() as stack:
        for weir in (empty, full):
            stack.callback(weir.stop)
        chores = {"Start": [start(weir, core) for weir in (empty, full)]}
        print("| Request | Connections | Empty | Full | Ratio of latencies |\n|---|---|---|---|---|")
        kinds = {"Refresh": refreshing, "Call": calling("server-0"), "With a budget": calling("limited")}
        for name, target in kinds.items():
            uvloop.run(compare(name, target(empty), target(full)))
        lines = ("grant list", "grant list --user user-0", "revoke --user user-0", "revoke --client app-0")
        chores["Sweep"] = [sweep(weir) for weir in (empty, full)]
        for line in (*lines, "revoke --server server-0", "revoke --all"):
            chores[f"`{line}`"] = [command(weir, line) for weir in (empty, full)]
    print("\n| Job | Empty | Full |\n|---|---|---|")
    for name, cells in chores.items():
        print(f"| {name} | {' | '.join(cells)} |")


def main(kinds: list[str]) -> None:
    os.environ.setdefault("MCPWEIR_MASTER_KEY", secrets.token_urlsafe(32))
    server_core, load_core = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, {load_core})  # PostgreSQL and the MCP server inherit it
    for kind in kinds:
        print(f"\n{kind}\n")
        with contextlib.ExitStack() as stack:
            folder, (port,) = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_ports(1)
            plain, log = [sys.executable, str(gateway.HERE / "plain_server.py"), str(port)], folder / "log"
            wait_for_port(port, stack.enter_context(running(plain, log)), log)
            url = stack.enter_context(postgresql()).url if kind == "postgresql" else None
            upstream = f"http://127.0.0.1:{port}/mcp"
            measure(folder, lambda url=url: url and create_database(url), upstream, server_core)


if __name__ == "__main__":
    main(sys.argv[1:] or ["sqlite", "postgresql"])
