"""Each job at a usual size and at ten times it. Usage: growth.py [SCENARIO...]. Linux only."""

import contextlib
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.growth_jobs import Job
from benchmarks.growth_scenarios import SCENARIOS
from mcpweir.demo.processes import free_ports, running, wait_for_port

SCALES = (1, 10)
MAX_RATIO = 15  # ten, and room for noise and for caches that the larger job outgrows


def compare(usual: Job, tenfold: Job) -> float:
    """The two take turns, so that a noisy moment falls on both."""
    pairs = [(usual.seconds(), tenfold.seconds()) for _ in range(usual.rounds)]
    small, large = (statistics.median(side) for side in zip(*pairs, strict=True))
    times = " | ".join(f"{each * 1000:,.{1 if each < 0.01 else 0}f} ms" for each in (small, large))
    print(f"| {usual.name} | {usual.way} | {times} | {large / small:.1f} |", flush=True)
    return large / small


def main() -> None:
    (port,), too_steep = free_ports(1), []
    server = [sys.executable, "-m", "benchmarks.sized_server", str(port)]
    print("| Job, at its usual size | Through | Usual | Ten times | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, running(server, log := Path(folder, "log")) as process:
        wait_for_port(port, process, log)
        for name in sys.argv[1:] or SCENARIOS:
            with contextlib.ExitStack() as stack:
                scenario = contextlib.contextmanager(SCENARIOS[name])
                sides = [stack.enter_context(scenario(f"http://127.0.0.1:{port}", each)) for each in SCALES]
                too_steep += [pair[0].name for pair in zip(*sides, strict=True) if compare(*pair) > MAX_RATIO]
    if too_steep:
        sys.exit(f"These grow faster than their job: {'; '.join(too_steep)}")


if __name__ == "__main__":
    main()
