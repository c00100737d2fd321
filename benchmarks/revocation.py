"""How long a revoked token keeps working, from the start of the request or transaction that revokes it."""

import asyncio
import contextlib
import os
import random
import secrets
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp

from benchmarks.deployment import RESOURCE, Deployment, deployed
from mcpweir import InvalidTokenError, Verifier
from mcpweir.config import Config
from mcpweir.state import open_state
from mcpweir_authz.store import revocations
from tests.support.postgresql import create_database, postgresql
from tests.support.replicas import Replicas

TRIALS = 100
VERIFIERS = 20
CONNECTIONS = 16

Check = Callable[[str], Awaitable[bool]]


def at_worker(url: str, session: aiohttp.ClientSession) -> Check:
    async def accepts(token: str) -> bool:
        # The gateway's own token check. A good token without `openid` gets 403 here.
        async with session.get(f"{url}/userinfo", headers={"Authorization": f"Bearer {token}"}) as answer:
            return {403: True, 401: False}[answer.status]

    return accepts


def at_verifier(verifier: Verifier) -> Check:
    async def accepts(token: str) -> bool:
        with contextlib.suppress(InvalidTokenError):
            return bool(await verifier.verify(token))
        return False

    return accepts


async def refused_at(accepts: Check, token: str) -> float:
    async with asyncio.timeout(10):
        while await accepts(token):  # noqa: ASYNC110
            await asyncio.sleep(0.002)
    return time.monotonic()


async def measure(weir: Deployment) -> None:
    database, pauses = open_state(Config.load(weir.config)).database, random.Random(0)
    form = {"grant_type": "client_credentials", "client_id": "bench", "client_secret": weir.secret}
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(database.close)
        await asyncio.sleep(5)  # until both workers are up, so that connections spread over them
        sessions = [await stack.enter_async_context(aiohttp.ClientSession()) for _ in range(CONNECTIONS)]
        verifiers = [Verifier(issuer=weir.issuer, resource=RESOURCE) for _ in range(VERIFIERS)]
        places = {
            f"The last of {CONNECTIONS} connections to 2 workers": [
                at_worker(weir.issuer, each) for each in sessions
            ],
            f"The last of {VERIFIERS} verifiers": [
                at_verifier(await stack.enter_async_context(v)) for v in verifiers
            ],
        }
        for place, checks in places.items():
            delays = []
            for _ in range(TRIALS):
                async with sessions[0].post(f"{weir.issuer}/token", data=form) as answer:
                    token = (await answer.json())["access_token"]
                if not all(await asyncio.gather(*(accepts(token) for accepts in checks))):
                    raise RuntimeError("A token that was issued after a revocation was refused.")
                await asyncio.sleep(pauses.uniform(0, 0.1))  # to land anywhere between two polls
                started = time.monotonic()
                await database.write(revocations.revoke, "client", "bench")
                delays.append(
                    max(await asyncio.gather(*(refused_at(accepts, token) for accepts in checks))) - started
                )
            report(place, delays)


async def between_replicas(weir: Replicas) -> None:
    """A token is revoked on one replica, after the other has seen it. They swap in each trial."""
    machine, pauses, delays = weir.add_client("--server=wiki"), random.Random(0), []
    async with aiohttp.ClientSession() as session:
        for trial in range(TRIALS):
            here, there = weir.replicas[:: 1 if trial % 2 else -1]
            token, accepts = weir.machine_token(machine).json()["access_token"], at_worker(there.url, session)
            if not await accepts(token):
                raise RuntimeError("A new token was refused.")
            await asyncio.sleep(pauses.uniform(0, 0.1))
            started = time.monotonic()
            async with session.post(f"{here.url}/revoke", data=machine | {"token": token}) as answer:
                answer.raise_for_status()
            delays.append(await refused_at(accepts, token) - started)
    report("The other replica", delays)


def report(place: str, delays: list[float]) -> None:
    print(f"| {place} | {statistics.median(delays) * 1000:.0f} ms | {max(delays) * 1000:.0f} ms |")


def main() -> None:
    os.environ.setdefault("MCPWEIR_MASTER_KEY", secrets.token_urlsafe(32))
    with postgresql() as cluster, tempfile.TemporaryDirectory() as folder:
        for name, database in (("SQLite", None), ("PostgreSQL", create_database(cluster.url))):
            print(f"\n| On {name}, refused by | Median | Worst |\n|---|---|---|")
            with deployed(workers=2, database=database) as deployment:
                asyncio.run(measure(deployment))
        replicas = Replicas(Path(folder), create_database(cluster.url))
        try:
            asyncio.run(between_replicas(replicas.start()))
        finally:
            replicas.stop()


if __name__ == "__main__":
    main()
