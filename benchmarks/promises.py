"""A load that remembers what the servers acknowledged, and later holds them to it."""

import asyncio
import random
from collections import Counter, deque
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import Any

import aiohttp

CONNECTIONS = 16


@dataclass(eq=False)
class Grant:
    refresh_token: str
    spent: str | None = None
    access_token: str | None = None  # one that nobody has tried to revoke


@dataclass
class Promises:
    """What got no answer may or may not have happened, and so promises nothing."""

    rotated: set[Grant] = field(default_factory=set)
    ended_grants: list[Grant] = field(default_factory=list)
    ended_tokens: list[str] = field(default_factory=list)


class Client:
    def __init__(self, urls: Sequence[str], credentials: dict[str, str], tokens: Sequence[str], seed: int):
        self.counts: Counter[str] = Counter()
        self.broken: Counter[str] = Counter()
        self._recent, self._earlier = Promises(), Promises()
        self._urls, self._credentials = urls, credentials
        self._unused = deque(Grant(token) for token in tokens)
        self._random = random.Random(seed)

    async def load(self, until: Awaitable[object]) -> None:
        async def work() -> None:
            grant = self._unused.popleft()
            while not is_over.is_set():
                action = self._random.choices([self._refresh, self._end_token, self._end_grant], [8, 1, 1])[0]
                action = action if grant.access_token else self._refresh
                try:
                    await action(grant)
                except aiohttp.ClientError:
                    self.counts["unanswered"] += 1
                    await asyncio.sleep(0.05)
                if action == self._end_grant:
                    grant = self._unused.popleft()

        is_over = asyncio.Event()
        async with aiohttp.ClientSession() as self._http, asyncio.TaskGroup() as workers:
            for _ in range(CONNECTIONS):
                workers.create_task(work())
            await until
            is_over.set()

    async def check(self, *, everything: bool = False) -> None:
        """What was promised since the last check, or ever."""
        due, self._recent = self._recent, Promises()
        self._earlier.rotated |= due.rotated
        self._earlier.ended_grants += due.ended_grants
        self._earlier.ended_tokens += due.ended_tokens
        due = self._earlier if everything else due
        async with aiohttp.ClientSession() as self._http:
            for token in [*due.ended_tokens, *(str(grant.access_token) for grant in due.ended_grants)]:
                self._expect(not any(await self._verdicts(token)), "a revoked access token works")
            for grant in due.ended_grants:
                self._expect(await self._successor(grant) is None, "a revoked refresh token works")
            for grant in list(due.rotated):
                # Or a server that forgot, and then revoked everything, would pass.
                if grant.access_token:
                    self._expect(all(await self._verdicts(grant.access_token)), "a good token is refused")
                _, spent = await self._post("/introspect", token=grant.spent)
                self._expect(not spent["active"], "a spent refresh token works")
                await self._rotate(grant)

    async def _refresh(self, grant: Grant) -> None:
        if await self._rotate(grant):
            self._recent.rotated.add(grant)
            self.counts["rotations"] += 1

    async def _rotate(self, grant: Grant) -> bool:
        tokens = await self._successor(grant)
        self._expect(tokens is not None, "a rotation was lost")
        if tokens:
            grant.spent, grant.refresh_token = grant.refresh_token, tokens["refresh_token"]
            grant.access_token = tokens["access_token"]
        return tokens is not None

    async def _end_token(self, grant: Grant) -> None:
        token, grant.access_token = str(grant.access_token), None
        await self._revoke(token)
        self._recent.ended_tokens.append(token)

    async def _end_grant(self, grant: Grant) -> None:
        self._recent.rotated.discard(grant)
        await self._revoke(grant.refresh_token)
        self._recent.ended_grants.append(grant)

    async def _revoke(self, token: str) -> None:
        status, _ = await self._post("/revoke", token=token)
        self._expect(status == 200, "a revocation was refused")
        self.counts["revocations"] += 1

    async def _successor(self, grant: Grant) -> dict[str, str] | None:
        status, body = await self._post(
            "/token", grant_type="refresh_token", refresh_token=grant.refresh_token
        )
        return body if status == 200 else None

    async def _verdicts(self, token: str) -> list[bool]:
        """Of each server. A good token without `openid` gets 403 here."""
        verdicts = []
        for url in self._urls:
            async with self._http.get(
                f"{url}/userinfo", headers={"Authorization": f"Bearer {token}"}
            ) as answer:
                verdicts.append({403: True, 401: False}[answer.status])
        return verdicts

    async def _post(self, path: str, **form: object) -> tuple[int, Any]:
        async with self._http.post(
            self._random.choice(self._urls) + path, data=self._credentials | form
        ) as answer:
            if answer.status == 503:
                answer.raise_for_status()
            return answer.status, await answer.json()

    def _expect(self, holds: bool, otherwise: str) -> None:
        if not holds:
            self.broken[otherwise] += 1
