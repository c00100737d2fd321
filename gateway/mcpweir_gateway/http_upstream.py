"""A server over Streamable HTTP. A client is served in its own era where the server speaks that too."""

import contextlib
import json
from collections.abc import AsyncIterator, Callable, Mapping

from mcpweir_core.client import handshake
from mcpweir_core.client.connection import Connection
from mcpweir_core.client.http_endpoint import HttpEndpoint
from mcpweir_core.client.stateless_http import Credential, StatelessHttp
from mcpweir_core.concurrency import SharedCalls
from mcpweir_core.encoding import digest
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_core.wire import eras
from mcpweir_core.wire.messages import Json
from mcpweir_gateway.client import Client
from mcpweir_gateway.links import Key, Link
from mcpweir_gateway.settings import UpstreamSettings
from mcpweir_gateway.upstream import Upstream

Mint = Callable[[Caller, str], str]  # a token that names the caller, for an audience

_MAX_LINKS = 10_000
_SHARED = Key()


class HttpUpstream(Upstream):
    _endpoint: HttpEndpoint

    def __init__(self, name: str, settings: UpstreamSettings, mint: Mint) -> None:
        super().__init__(name, settings, _MAX_LINKS)
        self._mint = mint
        self._is_told_who_calls = settings.mint_token
        self._probes: SharedCalls[bool] = SharedCalls()
        self.note_failure()

    def note_failure(self) -> None:
        self._speaks_modern = {"auto": None, "modern": True, "legacy": False}[self._settings.era]
        self._may_speak_legacy = self._settings.era != "modern"

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._endpoint = HttpEndpoint(
            str(self._settings.upstream), self._settings.headers, self._settings.timeout
        )
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._endpoint.close)
            await stack.enter_async_context(super().running())
            yield

    async def home_of(self, client: Client, *, is_legacy: bool) -> str | None:
        is_stateful = is_legacy or (self._may_speak_legacy and not await self._probe(client.caller))
        return f"{self.name} {client.caller.id}" if is_stateful else None

    async def link(self, client: Client, capabilities: Json) -> Link:
        caller = client.caller
        if self._may_speak_legacy and (
            client.session or not (self._speaks_modern or await self._probe(caller))
        ):
            try:
                return await self._session(client, capabilities)
            except handshake.OtherEraError:
                if self._settings.era == "legacy" or await self._accepts_a_plain_greeting(
                    caller, capabilities
                ):
                    raise
                # Unless it is known to be modern, the refusal may be a passing one.
                self._may_speak_legacy = not await self._probe(caller)
        # A server that is told who calls may list different tools to each.
        key = Key(caller.id, caller.client_id) if self._is_told_who_calls else _SHARED
        return self._links.find(key, caller) or await self._links.get(key, caller, self._connect_statelessly)

    def end_session(self, client: Client) -> None:
        self._links.drop(self._lasting_key(client))

    def credential_for(self, caller: Caller) -> Mapping[str, str]:
        if not self._settings.mint_token:
            return {}
        return {"Authorization": f"Bearer {self._mint(caller, str(self._settings.upstream))}"}

    async def _session(self, client: Client, capabilities: Json) -> Link:
        async def connect(link: Link) -> Connection:
            return await handshake.open_session(self._endpoint, self._credential(link), capabilities)

        # The server learns a client's capabilities once, so each set of them needs its own session.
        detail = client.session or digest(json.dumps([client.identity, eras.without_tasks(capabilities)]))
        return await self._links.get(Key(client.caller.id, detail), client.caller, connect)

    async def _connect_statelessly(self, link: Link) -> Connection:
        return StatelessHttp(self._endpoint, self._credential(link))

    async def _probe(self, caller: Caller) -> bool:
        if self._speaks_modern is None:
            connection = StatelessHttp(self._endpoint, self._credential(Link(caller)))
            prober = caller.id if self._is_told_who_calls else ""
            self._speaks_modern = await self._probes.run(prober, lambda: handshake.speaks_modern(connection))
        return self._speaks_modern

    async def _accepts_a_plain_greeting(self, caller: Caller, refused: Json) -> bool:
        """One client's odd capabilities must not change how the server is spoken to for all."""
        with contextlib.suppress(handshake.OtherEraError):
            if eras.without_tasks(refused):
                await (
                    await handshake.open_session(self._endpoint, self._credential(Link(caller)), {})
                ).close()
                return True
        return False

    def _lasting_key(self, client: Client) -> Key:
        return Key(client.caller.id, client.session)

    def _credential(self, link: Link) -> Credential:
        """For what the gateway asks on its own behalf."""
        return lambda: self.credential_for(link.caller)
