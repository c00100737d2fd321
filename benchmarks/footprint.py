"""A worker's memory under load beside node oidc-provider's, and the start of the command line.

Usage: python -m benchmarks.footprint [MINUTES]. Linux, with two cores or more.
"""

import contextlib
import os
import secrets
import statistics
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import uvloop

from benchmarks import gateway, load, rules, tokens
from benchmarks.deployment import RESOURCE, Deployment, deployed
from mcpweir.demo.processes import free_ports, running, wait_for_port

CONNECTIONS = 32
SAMPLES = 10


def start_of_help() -> str:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("mcpweir"), "--help"], capture_output=True, check=True)
        return time.perf_counter() - started

    return f"{statistics.median(once() for _ in range(21)) * 1000:.0f} ms"


def under_load(weir: Deployment, seconds: float) -> int:
    """Tokens and gated calls in turns, each second of calls with a new token. Gives the count of answers."""
    deadline, answers = time.monotonic() + seconds, 0.0
    while time.monotonic() < deadline:
        for target in (tokens.target(weir.port, weir.pid, weir.secret), gateway.through(weir, "shop")):
            answers += uvloop.run(load.measure(target, CONNECTIONS, 1)).rate
    return int(answers)


def use_the_rest(weir: Deployment) -> None:
    """The pages, and the fetch of a client document, which fails on a port where nothing listens."""
    (port,) = free_ports(1)
    client_id = f"https://127.0.0.1:{port}/{secrets.token_hex(4)}"
    with httpx2.Client(trust_env=False) as http:
        http.get(weir.issuer).raise_for_status()
        if (
            "could not be reached"
            not in http.get(f"{weir.issuer}/authorize", params={"client_id": client_id}).text
        ):
            raise RuntimeError("No client document was fetched.")


def main(minutes: float) -> None:
    print(f"`mcpweir --help`: {start_of_help()}\n")
    (pinned, load_core), (port,) = load.cores(), free_ports(1)
    servers = {
        "shop": {"upstream": f"http://127.0.0.1:{port}/mcp"},
        "billing": {"resource": RESOURCE, "scopes": ["read", "write"]},
    }
    policy = rules.policy(gateway.RULES, gateway.TOOLS)
    with deployed(pinned, servers=servers, policy=policy) as weir, contextlib.ExitStack() as stack:
        os.sched_setaffinity(0, {load_core})
        log, plain = (
            weir.config.with_name("others.log"),
            [sys.executable, str(gateway.HERE / "plain_server.py"), str(port)],
        )
        wait_for_port(port, stack.enter_context(running(plain, log)), log)
        print("| After | Answers | Resident memory |\n|---|---|---|")
        answers = 0
        for sample in range(1, SAMPLES + 1):
            answers += under_load(weir, minutes * 60 / SAMPLES)
            megabytes = load.resident_bytes(weir.pid) / 1e6
            print(f"| {minutes * sample / SAMPLES:g} min | {answers:,} | {megabytes:.1f} MB |", flush=True)
        use_the_rest(weir)
        print(f"| A page and a fetch | | {load.resident_bytes(weir.pid) / 1e6:.1f} MB |")
        with tokens.peer_beside(weir, pinned) as peer:
            answers = int(uvloop.run(load.measure(peer, CONNECTIONS, 20)).rate * 20)
            print(f"| oidc-provider, 20 s | {answers:,} | {load.resident_bytes(peer.pid) / 1e6:.1f} MB |")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
