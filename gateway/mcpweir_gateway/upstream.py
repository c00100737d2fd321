"""One MCP server behind the gateway, and which connection to it a client gets."""

import abc
import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import TypeVar

from mcpweir_core.client.connection import Reply, Route, SessionLostError
from mcpweir_core.client.stateless_http import StatelessHttp
from mcpweir_core.concurrency import in_background
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.wire.messages import Json, RpcRequest
from mcpweir_gateway.client import Client
from mcpweir_gateway.links import Key, Link, Links
from mcpweir_gateway.settings import UpstreamSettings
from mcpweir_policies.definitions import Definition

T = TypeVar("T")


class Upstream(abc.ABC):
    def __init__(self, name: str, settings: UpstreamSettings, limit: int) -> None:
        self.name = name
        self._settings = settings
        self.timeout = settings.timeout
        self.is_per_user = settings.is_per_user
        self.keeps_files = settings.keeps_files
        self.before_closing = contextlib.AsyncExitStack()  # for work that still needs the links
        self._links = Links(limit, settings.idle_timeout)

    @abc.abstractmethod
    async def link(self, client: Client, capabilities: Json) -> Link: ...

    @abc.abstractmethod
    async def home_of(self, client: Client, *, is_legacy: bool) -> str | None:
        """Requests with the same home share state in memory, so one worker must serve them all."""

    @abc.abstractmethod
    def _lasting_key(self, client: Client) -> Key:
        """Of the link that serves an older client's session."""

    async def task_scope(self, client: Client, capabilities: Json) -> str:
        """A new process or session may give out the task ids of its predecessor again."""
        link = await self.link(client, capabilities)
        return self.name if isinstance(link.connection, StatelessHttp) else f"{self.name} {link.id}"

    def process_of(self, client: Client) -> str:
        """Tells the running process of a stdio server from its predecessors."""
        link = self._settings.command and self._links.find(self._lasting_key(client), client.caller)
        return link.id if link else ""

    def abandon(self, client: Client, tag: str) -> None:
        if link := self._links.find(self._lasting_key(client), client.caller):
            link.connection.abandon(tag)

    def credential_for(self, caller: Caller) -> Mapping[str, str]:
        return {}

    def end_session(self, client: Client) -> None:  # noqa: B027
        """Let go of what was kept for this session alone."""

    async def start_over(self) -> None:
        await self._links.close()

    def note_failure(self) -> None:  # noqa: B027
        """The server may be another one when it is back."""

    async def request(self, client: Client, request: RpcRequest, route: Route) -> Reply:
        return await self._use_link(client, request, lambda link: link.connection.request(request, route))

    async def definition(
        self, client: Client, request: RpcRequest, kind: str, name: str, *, is_pinned: bool
    ) -> Definition | None:
        fresh_for = self._settings.recheck_pins_after if is_pinned else None
        return await self._use_link(client, request, lambda link: link.catalogs[kind].find(name, fresh_for))

    async def _use_link(self, client: Client, request: RpcRequest, use: Callable[[Link], Awaitable[T]]) -> T:
        try:
            return await use(await self.link(client, request.capabilities))
        except SessionLostError:
            return await use(await self.link(client, request.capabilities))

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with in_background(self._links.close_idle()), self.before_closing:
                yield
        finally:
            await asyncio.shield(self._links.close())
