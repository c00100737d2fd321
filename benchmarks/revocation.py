"""How long a revoked token keeps working, from the start of the revoking transaction.

Give a postgresql:// URL of an empty database on loopback as the argument to measure on PostgreSQL.
"""

import asyncio
import contextlib
import random
import statistics
import sys
import time
from collections.abc import Awaitable, Callable

import aiohttp

from benchmarks.deployment import RESOURCE, Deployment, deployed
from mcpweir import InvalidTokenError, Verifier
from mcpweir.config import Config
from mcpweir.state import open_state
from mcpweir_authz.store import revocations

TRIALS = 100
VERIFIERS = 20
CONNECTIONS = 16

Check = Callable[[str], Awaitable[bool]]


def at_worker(weir: Deployment, session: aiohttp.ClientSession) -> Check:
    async def accepts(token: str) -> bool:
        # The gateway's own token check. A good token without `openid` gets 403 here.
        async with session.get(
            f"{weir.issuer}/userinfo", headers={"Authorization": f"Bearer {token}"}
        ) as answer:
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
                at_worker(weir, each) for each in sessions
            ],
            f"The last of {VERIFIERS} verifiers": [
                at_verifier(await stack.enter_async_context(v)) for v in verifiers
            ],
        }
        print("| Refused by | Median | Worst |\n|---|---|---|")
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
            print(f"| {place} | {statistics.median(delays) * 1000:.0f} ms | {max(delays) * 1000:.0f} ms |")


if __name__ == "__main__":
    with deployed(workers=2, database=sys.argv[1] if sys.argv[1:] else None) as deployment:
        asyncio.run(measure(deployment))
