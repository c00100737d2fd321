"""A bystander's latency while one caller floods a worker that has 1,024 files, as systemd gives it. Linux.

Usage: python -m benchmarks.floods [WORD_OF_A_ROW]
"""

import asyncio
import contextlib
import itertools
import json
import multiprocessing
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import uvloop

from benchmarks import load
from benchmarks.deployment import Deployment, deployed
from benchmarks.gateway import COMMON, HERE, META, MODERN
from mcpweir.demo.browser import Browser, Page
from mcpweir.demo.processes import free_ports, python_module, running, wait_for_port

SECONDS = 6
PASSWORD = "correct horse battery"
FLOODER = ("127.0.0.2", 0)
POLICY = {
    "version": 1,
    "rules": [{"id": "small", "tools": ["shop/*"], "when": "args.amount < 100", "effect": "allow"}],
}
Requests = Iterator[bytes]


def call(**more: object) -> str:
    params = {"name": "refund", "arguments": {"order": "1", "amount": 5, **more}, "_meta": META}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


def headers_of(token: str) -> dict[str, str]:
    return COMMON | MODERN | {"Authorization": f"Bearer {token}"}


def calls(weir: Deployment, **more: object) -> Requests:
    headers = headers_of(weir.token_of("flooder", weir.add_client("flooder")))
    return itertools.repeat(load.post(weir.port, "/mcp/shop", headers, call(**more)))


def sign_ins(weir: Deployment) -> Requests:
    page = Browser().get(f"{weir.issuer}/sign-in")
    headers = {
        "Content-Type": "application/x-www-form-urlencoded",
        "Cookie": page.headers["set-cookie"].partition(";")[0],
    }
    guesses = (Page(page).fields | {"username": f"u{n}", "password": "a guess"} for n in itertools.count())
    return (load.post(weir.port, "/sign-in", headers, urlencode(guess)) for guess in guesses)


def registrations(weir: Deployment) -> Requests:
    body = json.dumps({"redirect_uris": ["http://127.0.0.1/callback"]})
    return itertools.repeat(load.post(weir.port, "/register", COMMON, body))


FLOODS: dict[str, tuple[int, Callable[[Deployment], Requests]]] = {
    "None": (0, registrations),
    "Wrong passwords": (200, sign_ins),
    "Registrations": (200, registrations),
    "Calls with 390,000 objects": (32, lambda weir: calls(weir, lines=[{"a": 1}] * 390_000)),
    "Calls with 10,000 objects": (200, lambda weir: calls(weir, lines=[{"a": 1}] * 10_000)),
    "Calls with 3.9 MB of text": (200, lambda weir: calls(weir, note="a" * 3_900_000)),
    "Unfinished heads": (3000, lambda _: itertools.repeat(b"POST /token HTTP/1.1\r\n")),
    "Pipelined requests, never read": (
        8,
        lambda _: itertools.repeat(b"GET /jwks.json HTTP/1.1\r\nHost: a\r\n\r\n" * 50_000),
    ),
}


async def flood(port: int, connections: int, requests: Requests) -> None:
    async def keep_sending() -> None:
        while True:
            with contextlib.suppress(OSError, EOFError):
                reader, writer = await asyncio.open_connection("127.0.0.1", port, local_addr=FLOODER)
                with contextlib.closing(writer):
                    while True:
                        writer.write(next(requests))
                        await writer.drain()
                        head = await reader.readuntil(b"\r\n\r\n")
                        await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            await asyncio.sleep(1)

    await asyncio.gather(*(keep_sending() for _ in range(connections)))


def timed(act: Callable[[], bool], seconds: float) -> str:
    """At random moments, or each try would start just as the worker is free."""
    times, end = [], time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        try:
            if not act():
                return "Refused"
        except httpx2.TransportError:
            return "No answer"
        times.append((time.monotonic() - began) * 1000)
        time.sleep(random.uniform(0, 0.1))
    return f"{statistics.median(times):,.0f} ms, {max(times):,.0f} ms"


def measure(name: str, upstream: str) -> None:
    limits = ["prlimit", "--nofile=1024:4096", f"--data={3 << 30}"]
    with deployed(limits, servers={"shop": {"upstream": upstream}}, policy=POLICY) as weir:
        add = python_module("mcpweir", "user", "add", "ann", "--password-stdin", f"-c{weir.config}")
        subprocess.run(add, input=PASSWORD.encode(), capture_output=True, check=True)
        browser, headers = Browser(), headers_of(weir.token_of("bench", weir.secret))
        headers["Connection"] = "close"

        def calls_a_tool() -> bool:
            return (
                "refunded 1" in browser.post(f"{weir.issuer}/mcp/shop", content=call(), headers=headers).text
            )

        def signs_in() -> bool:
            home = browser.submit(browser.get(f"{weir.issuer}/sign-in"), username="ann", password=PASSWORD)
            return Page(home).heading == "You are signed in"

        if not (calls_a_tool() and signs_in()):
            raise RuntimeError("The bystander is refused before any flood.")
        work = weir.port, FLOODS[name][0], FLOODS[name][1](weir)
        flooder = multiprocessing.get_context("fork").Process(target=lambda: uvloop.run(flood(*work)))
        flooder.start()
        try:
            time.sleep(1)
            cells = [timed(act, SECONDS / 2) for act in (signs_in, calls_a_tool)]
        finally:
            flooder.kill()
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{weir.pid}/status").read_text())[0])
        print(f"| {name} | {work[1]:,} | {cells[1]} | {cells[0]} | {peak // 1024:,} MiB |", flush=True)


def main(word: str = "") -> None:
    (port,) = free_ports(1)
    print("| Flood | Connections | A tool call | A sign-in | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with running([sys.executable, str(HERE / "plain_server.py"), str(port)], log) as upstream:
            wait_for_port(port, upstream, log)
            for name in FLOODS:
                if word in name:
                    measure(name, f"http://127.0.0.1:{port}/mcp")


if __name__ == "__main__":
    main(*sys.argv[1:])
