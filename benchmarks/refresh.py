"""Durable refresh rotations a second, on SQLite. Linux, with two cores or more."""

import os
import tempfile
from pathlib import Path

import uvloop

from benchmarks import load, scale

CONNECTIONS = (1, 32, 256)


def main() -> None:
    server_core, load_core = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as folder:
        weir = scale.prepared(Path(folder, "weir"), None, "http://127.0.0.1:1/mcp", 1, 50_000)
        try:
            scale.start(weir, server_core)
            os.sched_setaffinity(0, {load_core})
            target = scale.refreshing(weir)
            uvloop.run(load.measure(target, 32, 2))
            for connections in CONNECTIONS:
                rounds = [
                    uvloop.run(load.measure(target, connections, load.ROUND_SECONDS))
                    for _ in range(load.ROUNDS)
                ]
                print(f"| {connections} | {load.summary(rounds)} |")
        finally:
            weir.stop()


if __name__ == "__main__":
    main()
