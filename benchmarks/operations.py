"""What monitoring costs a gated call, and how backup, restore and a new master key scale.

Give the URL of an empty PostgreSQL database to use that in place of SQLite.
"""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import uvloop
from sqlalchemy import insert

from benchmarks import gateway, load, rules
from benchmarks.deployment import deployed
from mcpweir.config import Config
from mcpweir.demo.processes import free_ports, python_module, running, wait_for_port
from mcpweir.state import open_state
from mcpweir_core.storage import schema
from mcpweir_core.storage.master_key import PREVIOUS_VARIABLE, VARIABLE

SIZES = (1_000, 100_000, 1_000_000)
MONITORED = {
    "metrics": {"token": secrets.token_hex()},
    "logging": {"format": "json", "audit_to_stdout": True},
}


def monitoring() -> None:
    (pinned, load_core), (port,) = load.cores(), free_ports(1)
    usual = {
        "servers": {"shop": {"upstream": f"http://127.0.0.1:{port}/mcp"}},
        "policy": rules.policy(gateway.RULES, gateway.TOOLS),
    }
    with deployed(pinned, **usual, **MONITORED) as on, deployed(pinned, **usual) as off:
        os.sched_setaffinity(0, {load_core})
        log = on.config.with_name("others.log")
        with running([sys.executable, str(gateway.HERE / "plain_server.py"), str(port)], log) as upstream:
            wait_for_port(port, upstream, log)
            ours, plain = (gateway.through(each, "shop") for each in (on, off))
            uvloop.run(load.compare(ours, plain, "Unmonitored", (1, 32), gateway.WARM_UP_SECONDS))


def timed(config: Path, *arguments: str) -> str:
    started = time.monotonic()
    process = subprocess.Popen(python_module("mcpweir", *arguments, f"-c{config}"), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def fill(config: Path, numbers: range) -> None:
    with contextlib.closing(open_state(Config.load(config))) as store:
        for start in numbers[::1000]:
            keys = [f"key {number}" for number in range(start, start + 1000)]
            rows = [
                {"key": key, "sealed_value": store.master_key.seal(bytes(200), key), "expires_at": 2**40}
                for key in keys
            ]
            with store.database.transaction() as connection:
                connection.execute(insert(schema.ledger), rows)


def storage(database: list[str]) -> None:
    print("\n| Sealed rows | `backup` | `restore` | `keys rotate-master` |\n|---|---|---|---|")
    os.environ[VARIABLE] = secrets.token_urlsafe(32)
    with tempfile.TemporaryDirectory() as folder:
        config, file = Path(folder, "mcpweir.yaml"), str(Path(folder, "backup"))
        config.write_text(
            json.dumps({"issuer": "http://127.0.0.1:8400"} | ({"database": database[0]} if database else {}))
        )
        for filled, size in zip((0, *SIZES), SIZES, strict=False):
            fill(config, range(filled, size))
            cells = [timed(config, command, file, "--overwrite") for command in ("backup", "restore")]
            os.environ.update({PREVIOUS_VARIABLE: os.environ[VARIABLE], VARIABLE: secrets.token_urlsafe(32)})
            print(
                f"| {size:,} | {' | '.join(cells)} | {timed(config, 'keys', 'rotate-master')} |", flush=True
            )


if __name__ == "__main__":
    storage(sys.argv[1:2])
    if not sys.argv[1:]:
        monitoring()
