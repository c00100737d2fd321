"""Gated tool calls a second, beside FastMCP's proxy. Linux, with two cores or more."""

import contextlib
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

import httpx2
import uvloop

from benchmarks import load, rules
from benchmarks.deployment import Deployment, deployed
from mcpweir.demo.processes import free_ports, python_module, running, wait_for_port

CONNECTIONS = (1, 32, 256)
WARM_UP_SECONDS = 3
RULES, TOOLS = 200, 40
HERE = Path(__file__).parent
MODERN = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "refund"}
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
COMMON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
LIMIT = {"id": "budget", "tools": ["limited/*"], "sum": "args.amount", "max": 10**12, "window": "1h"}
FLOW = {
    "untrusted": [{"tools": ["followed/refund"]}],
    "destinations": [{"id": "order", "tools": ["followed/tool_0"], "arguments": ["order"]}],
}


def target(port: int, pid: int, path: str, headers: dict[str, str]) -> load.Target:
    """Each call names another order, and its answer must name the same."""
    meta = {"_meta": META} if "Mcp-Method" in headers else {}
    params = {"name": "refund", "arguments": {"order": "NUMBER", "amount": 5}, **meta}
    body = json.dumps({"jsonrpc": "2.0", "id": "NUMBER", "method": "tools/call", "params": params})
    request, numbers = (
        load.post(port, path, COMMON | headers, body),
        itertools.cycle(range(100_000, 1_000_000)),
    )

    def check(answers: list[bytes]) -> None:
        for answer in answers:
            message = json.loads(re.sub(rb"(?s)^[^{]*|(?<=})[^}]*$", b"", answer))
            if message["result"]["content"][0]["text"] != f"refunded {message['id']}":
                raise RuntimeError(f"A wrong answer: {answer[:300]!r}")

    return load.Target(port, pid, lambda: request.replace(b"NUMBER", b"%d" % next(numbers)), check)


def credentials(weir: Deployment, server: str, *, is_legacy: bool) -> dict[str, str]:
    url = f"{weir.issuer}/mcp/{server}"
    with httpx2.Client(trust_env=False) as http:
        form = {"grant_type": "client_credentials", "resource": url}
        token = http.post(f"{weir.issuer}/token", data=form, auth=("bench", weir.secret)).json()[
            "access_token"
        ]
        headers = {"Authorization": f"Bearer {token}"}
        if is_legacy:
            greeting = {
                "jsonrpc": "2.0",
                "id": 0,
                "method": "initialize",
                "params": {"protocolVersion": "2025-11-25"},
            }
            headers["Mcp-Session-Id"] = http.post(url, json=greeting, headers=headers).headers[
                "mcp-session-id"
            ]
    return headers


def through(weir: Deployment, server: str, *, is_legacy: bool = False) -> load.Target:
    headers = credentials(weir, server, is_legacy=is_legacy)
    return target(weir.port, weir.pid, f"/mcp/{server}", headers | ({} if is_legacy else MODERN))


async def added_latency(direct: load.Target, hops: dict[str, load.Target]) -> None:
    """On one connection, against the same call made directly in the same round."""
    print("\n| Through | Added at the median | 32 connections |\n|---|---|---|")
    for name, hop in hops.items():
        pairs = [[await load.measure(each, 1, 1) for each in (direct, hop)] for _ in range(load.ROUNDS)]
        added = statistics.median(far.median_microseconds - near.median_microseconds for near, far in pairs)
        rate = (await load.measure(hop, 32, load.ROUND_SECONDS)).rate
        print(f"| {name} | {added / 1000:.2f} ms | {rate:,.0f}/s |")


def nginx_command(folder: Path, port: int, upstream_port: int) -> list[str]:
    """One process that only forwards, which is the limit for any proxy."""
    temporary = " ".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (path := folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; keepalive_requests 1000000; {temporary}\n"
        f"upstream plain {{ server 127.0.0.1:{upstream_port}; keepalive 64; keepalive_requests 1000000; }}\n"
        f"server {{ listen 127.0.0.1:{port}; location / {{\n"
        "proxy_pass http://plain; proxy_http_version 1.1; proxy_set_header Connection ''; } } }\n"
    )
    return ["nginx", "-e", "stderr", "-c", str(path)]


async def other_paths(weir: Deployment) -> None:
    paths = {
        "From a 2025-11-25 client": through(weir, "shop", is_legacy=True),
        "To a stdio server": through(weir, "piped"),
        "With a token minted for the server": through(weir, "minted"),
        "To a pinned server with 20 tools": through(weir, "pinned"),
        "With a budget, on SQLite": through(weir, "limited"),
        "With data flow, on SQLite": through(weir, "followed"),
    }
    print("\n| Call | 1 connection | 32 connections |\n|---|---|---|")
    for name, each in paths.items():
        await load.measure(each, 1, 0.5)
        cells = [load.summary([await load.measure(each, count, 1) for _ in range(3)]) for count in (1, 32)]
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    (pinned, load_core), (upstream_port, peer_port, nginx_port) = load.cores(), free_ports(3)
    url, beside_load = f"http://127.0.0.1:{upstream_port}/mcp", ["taskset", "--cpu-list", str(load_core)]
    plain = [*beside_load, sys.executable, str(HERE / "plain_server.py")]
    servers: dict[str, object] = {
        name: {"upstream": url} for name in ("shop", "limited", "followed", "pinned")
    }
    servers |= {"piped": {"command": plain}, "minted": {"upstream": url, "mint_token": True}}
    policy = rules.policy(RULES, TOOLS) | {"limits": [LIMIT], "flow": FLOW}
    with deployed(pinned, servers=servers, policy=policy) as weir, contextlib.ExitStack() as stack:
        log = weir.config.with_name("others.log")
        wait_for_port(upstream_port, stack.enter_context(running([*plain, str(upstream_port)], log)), log)
        subprocess.run(
            python_module("mcpweir", "pin", "pinned", f"-c{weir.config}"), capture_output=True, check=True
        )
        proxy = [*pinned, sys.executable, str(HERE / "fastmcp_proxy.py"), str(peer_port), url]
        wait_for_port(peer_port, peer := stack.enter_context(running(proxy, log)), log)
        forward = [*pinned, *nginx_command(log.parent, nginx_port, upstream_port)]
        wait_for_port(nginx_port, nginx := stack.enter_context(running(forward, log)), log)
        os.sched_setaffinity(0, {load_core})
        theirs = target(peer_port, peer.pid, "/mcp", MODERN)
        uvloop.run(load.compare(through(weir, "shop"), theirs, "FastMCP", CONNECTIONS, WARM_UP_SECONDS))
        hops = {
            "mcpweir": through(weir, "shop"),
            "FastMCP": theirs,
            "nginx": target(nginx_port, nginx.pid, "/mcp", MODERN),
        }
        uvloop.run(added_latency(target(upstream_port, os.getpid(), "/mcp", MODERN), hops))
        uvloop.run(other_paths(weir))


if __name__ == "__main__":
    main()
