"""Tool calls a second against a trivial stdio server, which counts them, over each fuzzer's whole process."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.toolproof import toolproof
from mcpweir.demo.processes import python_module

ROUNDS = 3


def ours(server: list[str]) -> None:
    command = python_module(
        "mcpweir", "fuzz", "--yes", "--max-time=10", "--allow-write", server[-1], "--", *server
    )
    subprocess.run(command, check=True, capture_output=True)


def theirs(server: list[str]) -> None:
    toolproof({"command": server}, "--examples=800")  # which takes it about as long


def rate(fuzz: Callable[[list[str]], None]) -> float:
    with tempfile.NamedTemporaryFile() as counter:
        started = time.monotonic()
        fuzz([sys.executable, str(Path(__file__).with_name("trivial_server.py")), counter.name])
        return Path(counter.name).stat().st_size / (time.monotonic() - started)


def main() -> None:
    rate(theirs)  # which installs it
    rounds = [(rate(ours), rate(theirs)) for _ in range(ROUNDS)]
    mcpweir, peer = (statistics.median(each) for each in zip(*rounds, strict=True))
    ratios = [first / second for first, second in rounds]
    print(
        f"mcpweir {mcpweir:,.0f}/s, mcp-toolproof {peer:,.0f}/s: {min(ratios):.1f} to {max(ratios):.1f} times"
    )


if __name__ == "__main__":
    main()
