"""Client-credentials tokens a second, beside node oidc-provider. Linux, with two cores or more."""

import base64
import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import jwt
import uvloop

from benchmarks import load
from benchmarks.deployment import RESOURCE, Deployment, deployed
from mcpweir.demo.processes import free_ports, running, wait_for_port

CONNECTIONS = (1, 32, 256)
WARM_UP_SECONDS = 10
VERIFIED_PER_ROUND = 200


def target(port: int, pid: int, secret: str) -> load.Target:
    body = urlencode({"grant_type": "client_credentials", "resource": RESOURCE, "scope": "read"})
    basic = base64.b64encode(f"bench:{secret}".encode()).decode()
    headers = {"Authorization": f"Basic {basic}", "Content-Type": "application/x-www-form-urlencoded"}
    request = load.post(port, "/token", headers, body)
    return load.Target(port, pid, lambda: request, partial(check, port))


def check(port: int, answers: list[bytes]) -> None:
    """Every token must be new and for the right server and scope. A sample has its signature verified."""
    tokens = [json.loads(answer)["access_token"] for answer in answers]
    claims = [json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")) for token in tokens]
    right = {each["jti"] for each in claims if (each["aud"], each["scope"]) == (RESOURCE, "read")}
    if len(right) != len(tokens):
        raise RuntimeError("A token was repeated or wrong.")
    with httpx2.Client(trust_env=False) as http:
        metadata = http.get(f"http://127.0.0.1:{port}/.well-known/openid-configuration").json()
        keys = jwt.PyJWKSet.from_dict(http.get(metadata["jwks_uri"]).json())
    for token in tokens[:: len(tokens) // VERIFIED_PER_ROUND + 1]:
        jwt.decode(token, keys[jwt.get_unverified_header(token)["kid"]], ["ES256"], audience=RESOURCE)


@contextlib.contextmanager
def peer_beside(weir: Deployment, pinned: list[str]) -> Iterator[load.Target]:
    (port,), log = free_ports(1), weir.config.with_name("peer.log")
    command = [*pinned, "node", str(Path(__file__).with_name("peer.js")), str(port), RESOURCE]
    with running(command, log, os.environ | {"NODE_ENV": "production", "CLIENT_SECRET": weir.secret}) as peer:
        wait_for_port(port, peer, log)
        yield target(port, peer.pid, weir.secret)


def main() -> None:
    pinned, load_core = load.cores()
    print("Node", subprocess.run(["node", "--version"], capture_output=True, text=True, check=True).stdout)
    with deployed(pinned) as weir, peer_beside(weir, pinned) as theirs:
        os.sched_setaffinity(0, {load_core})
        ours = target(weir.port, weir.pid, weir.secret)
        uvloop.run(load.compare(ours, theirs, "oidc-provider", CONNECTIONS, WARM_UP_SECONDS))


if __name__ == "__main__":
    main()
