"""A server that is sent each user's own third-party token, and a user who has yet to connect an account."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol, TypeVar

from cachetools import LRUCache

from mcpweir_core.asgi import Headers
from mcpweir_core.client.connection import CredentialRefusedError, Notify, Reply, Route, reply_with
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.wire.messages import RpcRequest, can_answer, member, without
from mcpweir_gateway.client import Client
from mcpweir_gateway.gateway import Gateway
from mcpweir_gateway.http_upstream import HttpUpstream, Mint
from mcpweir_gateway.refusals import RefusedCallError, as_reply
from mcpweir_gateway.settings import UpstreamSettings
from mcpweir_policies.definitions import Definition

T = TypeVar("T")

KEY = "mcpweir-connect"

_USERS = 100_000
_ASKING_METHODS = ("tools/call", "prompts/get", "resources/read")
# It only counts rounds, so it needs no seal. The SDKs give up after ten, and an approval may follow.
_STATE = re.compile(rf"{KEY}\.([0-9])")
_WAITING_ROUNDS = 3
_ROUND_SECONDS = 25
_POLL_SECONDS = 0.25


class Accounts(Protocol):
    async def access_token(self, user_id: str, server: str, refused: str | None = None) -> str | None: ...

    def label_of(self, server: str) -> str: ...

    def link_for(self, server: str) -> str: ...


class AccountUpstream(HttpUpstream):
    """Without a token, a request that runs nothing is still tried, since many servers list to anyone."""

    def __init__(self, name: str, settings: UpstreamSettings, mint: Mint, accounts: Accounts) -> None:
        super().__init__(name, settings, mint)
        self.accounts = accounts
        self._is_told_who_calls = True
        self._tokens: LRUCache[str, str] = LRUCache(_USERS)

    async def load_token(self, caller: Caller, refused: str | None = None) -> str | None:
        token = (
            await self.accounts.access_token(caller.id, self.name, refused)
            if caller.kind == "person"
            else None
        )
        if token:
            self._tokens[caller.id] = token
        else:
            self._tokens.pop(caller.id, None)
        return token

    def credential_for(self, caller: Caller) -> Mapping[str, str]:
        token = self._tokens.get(caller.id)
        return {"Authorization": f"Bearer {token}"} if token else {}

    def not_connected(self, caller: Caller) -> RefusedCallError:
        label = self.accounts.label_of(self.name)
        if caller.kind != "person":
            return RefusedCallError(f"This server uses a person's {label} account, and a machine has none.")
        return RefusedCallError(
            f"This server needs the user's {label} account. Give the user this link: "
            f"{self.accounts.link_for(self.name)}\nOnce it is connected, try again."
        )

    async def home_of(self, client: Client, *, is_legacy: bool) -> str | None:
        find = super().home_of
        return await self._with_token(client.caller, lambda: find(client, is_legacy=is_legacy))

    async def request(self, client: Client, request: RpcRequest, route: Route) -> Reply:
        send, caller = super().request, client.caller
        return await self._with_token(
            caller,
            lambda: send(client, request, route._replace(credential=self.credential_for(caller))),
            is_needed=request.method in _ASKING_METHODS,
        )

    async def definition(
        self, client: Client, request: RpcRequest, kind: str, name: str, *, is_pinned: bool
    ) -> Definition | None:
        find = super().definition
        return await self._with_token(
            client.caller, lambda: find(client, request, kind, name, is_pinned=is_pinned)
        )

    async def _with_token(
        self, caller: Caller, act: Callable[[], Awaitable[T]], *, is_needed: bool = False
    ) -> T:
        token = await self.load_token(caller)
        if is_needed and not token:
            raise self.not_connected(caller)
        try:
            return await act()
        except CredentialRefusedError as refusal:
            if token and refusal.http_status != 401:
                raise
            if not (token and await self.load_token(caller, refused=token)):
                raise self.not_connected(caller) from None
        return await act()  # 401 says that nothing has run


class AccountGateway(Gateway):
    """Connecting comes before the decision, so that no approval or budget goes on a call that cannot run."""

    upstream: AccountUpstream

    async def answer(self, client: Client, request: RpcRequest, headers: Headers, notify: Notify) -> Reply:
        caller, params = client.caller, request.params
        is_connected = bool(await self.upstream.load_token(caller))
        if request.method not in _ASKING_METHODS:
            return await super().answer(client, request, headers, notify)
        if state := _STATE.fullmatch(str(params.get("requestState"))):
            request = request._replace(params=without(params, "requestState", "inputResponses"))
            if not is_connected and member(params, "inputResponses", KEY).get("action", "accept") == "accept":
                is_connected = await self._wait(caller)
                if not is_connected and int(state[1]) < _WAITING_ROUNDS:
                    return _next_round(request, int(state[1]) + 1)
        elif (
            not is_connected
            and caller.kind == "person"
            and can_answer(request.capabilities, "elicitation/create", {"mode": "url"})
        ):
            accounts, name = self.upstream.accounts, self.upstream.name
            text = f"Connect your {accounts.label_of(name)} account to use {name}."
            question = {
                "method": "elicitation/create",
                "params": {"mode": "url", "message": text, "url": accounts.link_for(name)},
            }
            return _next_round(request, 1, inputRequests={KEY: question})
        if not is_connected:
            self._audit.record("account.missing", user=caller.id, name=caller.name, server=self.upstream.name)
            return as_reply(request, self.upstream.not_connected(caller))
        return await super().answer(client, request, headers, notify)

    async def _wait(self, caller: Caller) -> bool:
        """`accept` on a link only means that it was opened."""
        deadline = time.monotonic() + _ROUND_SECONDS
        while time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            if await self.upstream.load_token(caller):
                return True
        return False


def _next_round(request: RpcRequest, number: int, **asked: object) -> Reply:
    return reply_with(request, {"resultType": "input_required", **asked, "requestState": f"{KEY}.{number}"})
