"""Client-credentials tokens a second, beside node oidc-provider. Linux, with two cores or more."""

import asyncio
import base64
import json
import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import httpx2
import jwt
import uvloop

from benchmarks.deployment import RESOURCE, deployed
from mcpweir.demo.processes import free_ports, running, wait_for_port

CONNECTIONS = (1, 32, 256)
ROUNDS = 5
ROUND_SECONDS = 2
WARM_UP_SECONDS = 10
VERIFIED_PER_ROUND = 200


class Server(NamedTuple):
    port: int
    pid: int
    secret: str


class Round(NamedTuple):
    rate: float
    cpu_microseconds: float


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def ask_until(server: Server, deadline: float, answers: list[bytes]) -> None:
    body = urlencode({"grant_type": "client_credentials", "resource": RESOURCE, "scope": "read"})
    basic = base64.b64encode(f"bench:{server.secret}".encode()).decode()
    request = (
        f"POST /token HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nAuthorization: Basic {basic}\r\n"
        f"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    while time.monotonic() < deadline:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        if not (length and head.startswith(b"HTTP/1.1 200")):
            raise RuntimeError(f"Not a token: {head!r}")
        answers.append(await reader.readexactly(int(length[1])))
    writer.close()


def check(server: Server, answers: list[bytes]) -> None:
    """Every token must be new and for the right server and scope. A sample has its signature verified."""
    tokens = [json.loads(answer)["access_token"] for answer in answers]
    claims = [json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")) for token in tokens]
    if len({each["jti"] for each in claims if (each["aud"], each["scope"]) == (RESOURCE, "read")}) != len(
        tokens
    ):
        raise RuntimeError("A token was repeated or wrong.")
    with httpx2.Client(trust_env=False) as http:
        metadata = http.get(f"http://127.0.0.1:{server.port}/.well-known/openid-configuration").json()
        keys = jwt.PyJWKSet.from_dict(http.get(metadata["jwks_uri"]).json())
    for token in tokens[:: len(tokens) // VERIFIED_PER_ROUND + 1]:
        jwt.decode(token, keys[jwt.get_unverified_header(token)["kid"]], ["ES256"], audience=RESOURCE)


async def measure(server: Server, connections: int, seconds: float) -> Round:
    answers: list[bytes] = []
    started, cpu_before = time.monotonic(), cpu_seconds(server.pid)
    await asyncio.gather(*(ask_until(server, started + seconds, answers) for _ in range(connections)))
    elapsed, cpu = time.monotonic() - started, cpu_seconds(server.pid) - cpu_before
    check(server, answers)
    return Round(len(answers) / elapsed, cpu / len(answers) * 1e6)


def summary(rounds: list[Round]) -> str:
    rate, cpu = (statistics.median(column) for column in zip(*rounds, strict=True))
    return f"{rate:,.0f}/s, {cpu:.0f} µs"


async def compare(ours: Server, peer: Server) -> None:
    for server in (ours, peer):
        await measure(server, 32, WARM_UP_SECONDS)
    print("| Connections | mcpweir | oidc-provider | Ratio (lowest to highest) |\n|---|---|---|---|")
    for connections in CONNECTIONS:
        # In turns, so that a noisy moment falls on both.
        pairs = [
            [await measure(server, connections, ROUND_SECONDS) for server in (ours, peer)]
            for _ in range(ROUNDS)
        ]
        ratios = sorted(mine.rate / theirs.rate for mine, theirs in pairs)
        sides = " | ".join(summary(list(side)) for side in zip(*pairs, strict=True))
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"| {connections} | {sides} | {statistics.median(ratios):.2f} ({spread}) |")


def main() -> None:
    server_core, load_core = sorted(os.sched_getaffinity(0))[:2]
    pinned = ["taskset", "--cpu-list", str(server_core)]
    print("Node", subprocess.run(["node", "--version"], capture_output=True, text=True, check=True).stdout)
    with deployed(pinned) as weir:
        (port,), log = free_ports(1), weir.config.with_name("peer.log")
        command = [*pinned, "node", str(Path(__file__).with_name("peer.js")), str(port), RESOURCE]
        with running(
            command, log, os.environ | {"NODE_ENV": "production", "CLIENT_SECRET": weir.secret}
        ) as peer:
            wait_for_port(port, peer, log)
            os.sched_setaffinity(0, {load_core})
            uvloop.run(compare(Server(weir.port, weir.pid, weir.secret), Server(port, peer.pid, weir.secret)))


if __name__ == "__main__":
    main()
