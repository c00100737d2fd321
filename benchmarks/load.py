"""Send one request over and over, to two servers in turns, and compare them. Linux only."""

import asyncio
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROUNDS = 5
ROUND_SECONDS = 2


class Target(NamedTuple):
    port: int
    pid: int
    request: Callable[[], bytes]
    check: Callable[[list[bytes]], None]  # raises unless every answer is right
    take: Callable[[bytes], None] = lambda _answer: None  # sees each answer before the next request


class Round(NamedTuple):
    rate: float
    cpu_microseconds: float
    median_microseconds: float


def cores() -> tuple[list[str], int]:
    """A command prefix that pins a server to one core, and the other core, for the load."""
    server_core, load_core = sorted(os.sched_getaffinity(0))[:2]
    return ["taskset", "--cpu-list", str(server_core)], load_core


def post(port: int, path: str, headers: dict[str, str], body: str) -> bytes:
    headers = {"Host": f"127.0.0.1:{port}", **headers, "Content-Length": str(len(body))}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n{body}".encode()


async def measure(target: Target, connections: int, seconds: float) -> Round:
    answers: list[bytes] = []
    waits: list[float] = []
    started, cpu_before = time.monotonic(), cpu_seconds(target.pid)
    await asyncio.gather(*(_ask_until(target, started + seconds, answers, waits) for _ in range(connections)))
    elapsed, cpu = time.monotonic() - started, cpu_seconds(target.pid) - cpu_before
    target.check(answers)
    return Round(len(answers) / elapsed, cpu / len(answers) * 1e6, statistics.median(waits) * 1e6)


async def compare(ours: Target, peer: Target, peer_name: str, loads: tuple[int, ...], warm_up: float) -> None:
    for target in (ours, peer):
        await measure(target, 32, warm_up)
    print(f"| Connections | mcpweir | {peer_name} | Ratio (lowest to highest) |\n|---|---|---|---|")
    for connections in loads:
        # In turns, so that a noisy moment falls on both.
        pairs = [
            [await measure(target, connections, ROUND_SECONDS) for target in (ours, peer)]
            for _ in range(ROUNDS)
        ]
        ratios = sorted(mine.rate / theirs.rate for mine, theirs in pairs)
        sides = " | ".join(summary(list(side)) for side in zip(*pairs, strict=True))
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"| {connections} | {sides} | {statistics.median(ratios):.2f} ({spread}) |")


def summary(rounds: list[Round]) -> str:
    rate, cpu, _ = (statistics.median(column) for column in zip(*rounds, strict=True))
    return f"{rate:,.0f}/s, {cpu:,.0f} µs"


async def _ask_until(target: Target, deadline: float, answers: list[bytes], waits: list[float]) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", target.port)
    while (sent_at := time.monotonic()) < deadline:
        writer.write(target.request())
        head = await reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"Not an answer: {head!r}")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        answers.append(
            await (reader.readexactly(int(length[1])) if length else reader.readuntil(b"\r\n0\r\n\r\n"))
        )
        waits.append(time.monotonic() - sent_at)
        target.take(answers[-1])
    writer.close()


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid(3) gives
