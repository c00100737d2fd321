"""The check of a token that was seen before, beside PyJWT's decode. Only ours looks at revocations."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable

import httpx2
import jwt

from benchmarks.deployment import RESOURCE, Deployment, deployed
from mcpweir import Verifier

ROUNDS, CHECKS = 9, 1000


async def compare(weir: Deployment, token: str, key: jwt.PyJWK) -> None:
    async def ours() -> str:
        return (await verifier.verify(token)).id

    async def theirs() -> str:
        return str(jwt.decode(token, key, ["ES256"], audience=RESOURCE, issuer=weir.issuer)["sub"])

    async with Verifier(issuer=weir.issuer, resource=RESOURCE) as verifier:
        await ours()
        pairs = [(await microseconds(ours), await microseconds(theirs)) for _ in range(ROUNDS)]
    mine, peers = (statistics.median(side) for side in zip(*pairs, strict=True))
    print(f"mcpweir {mine:.1f} µs, PyJWT {peers:.0f} µs: {peers / mine:.0f} times")


async def microseconds(check: Callable[[], Awaitable[str]]) -> float:
    await asyncio.sleep(0.01)  # the verifier follows its feed on this loop
    started = time.process_time()
    if {await check() for _ in range(CHECKS)} != {"client:bench"}:
        raise RuntimeError("A wrong caller.")
    return (time.process_time() - started) / CHECKS * 1e6


def main() -> None:
    with deployed() as weir, httpx2.Client(base_url=weir.issuer, trust_env=False) as http:
        form = {"grant_type": "client_credentials"}
        token = http.post("/token", data=form, auth=("bench", weir.secret)).json()["access_token"]
        keys = jwt.PyJWKSet.from_dict(http.get("/jwks.json").json())
        asyncio.run(compare(weir, token, keys[jwt.get_unverified_header(token)["kid"]]))


if __name__ == "__main__":
    main()
