"""Find out which era a server speaks, and connect to it in that one."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from importlib.metadata import version

from mcpweir_core.client.channel import Channel
from mcpweir_core.client.connection import Connection, NotMcpError, Route, ServerError
from mcpweir_core.client.http_endpoint import HttpEndpoint
from mcpweir_core.client.http_session import HttpSession
from mcpweir_core.client.legacy_server import LegacyServer
from mcpweir_core.client.stateless_http import Credential, StatelessHttp
from mcpweir_core.client.stdio import Program, StdioChannel
from mcpweir_core.concurrency import Tasks
from mcpweir_core.wire import eras
from mcpweir_core.wire.eras import Era
from mcpweir_core.wire.messages import (
    LEGACY_VERSIONS,
    PROTOCOL_VERSION,
    Json,
    RpcRequest,
    member,
    new_request,
    notification,
)

_CLIENT = {"name": "mcpweir", "version": version("mcpweir")}
_PROBE_SECONDS = 3


class OtherEraError(ServerError):
    def __init__(self) -> None:
        super().__init__("refused `initialize`")


async def speaks_modern(connection: Connection) -> bool:
    """Versioning, "Backward Compatibility": anything but a modern answer marks an older server."""
    try:
        reply = await connection.request(new_request("server/discover", {}), Route())
    except NotMcpError as error:
        if error.http_status > 500:  # a proxy's word that the server is down
            raise
        return False
    versions = member(reply.message, "result").get("supportedVersions")
    return isinstance(versions, list) and PROTOCOL_VERSION in versions


async def begin_legacy(channel: Channel, capabilities: Json) -> LegacyServer:
    """The handshake alone. The caller closes the channel, whatever comes of it."""
    greeting = await _initialize(channel, capabilities)
    if isinstance(channel, HttpSession):
        channel.use_version(greeting["protocolVersion"])
    return await _initialized(channel, greeting)


async def open_session(endpoint: HttpEndpoint, credential: Credential, capabilities: Json) -> Connection:
    session = HttpSession(endpoint, credential)
    async with _closed_on_error(session):
        server = await begin_legacy(session, capabilities)
        await session.open_standing_stream()
        return server


async def connect_to_url(endpoint: HttpEndpoint, credential: Credential, capabilities: Json) -> Connection:
    """In the newest era that the server speaks."""
    stateless = StatelessHttp(endpoint, credential)
    return (
        stateless
        if await speaks_modern(stateless)
        else await open_session(endpoint, credential, capabilities)
    )


async def start_process(
    program: Program,
    timeout: float,
    eras_to_try: Sequence[Era],
    capabilities: Json,
    *,
    is_shared: bool = False,
) -> Connection:
    channel = await StdioChannel.start(program, timeout, is_shared=is_shared)
    async with _closed_on_error(channel):
        try:
            if len(eras_to_try) > 1:
                return await _greet_in_turn(channel, eras_to_try, capabilities)
            return (
                await _initialized(channel, await _initialize(channel, capabilities))
                if "legacy" in eras_to_try
                else channel
            )
        except ServerError as error:
            if len(eras_to_try) == 1 or channel.is_open:
                await channel.close()  # which collects its last words
                error.advice = await channel.advice()
                raise
    # Some servers exit at a greeting of the other era.
    await channel.close()
    return await start_process(program, timeout, eras_to_try[1:], capabilities, is_shared=is_shared)


async def _greet_in_turn(channel: StdioChannel, order: Sequence[Era], capabilities: Json) -> Connection:
    """Silence may mean the other era or a slow start, so after a while both greetings are out at once."""

    async def greet(era: Era) -> Connection | ServerError | None:
        try:
            if era == "modern":
                return channel if await speaks_modern(channel) else None
            return await _initialized(channel, await _initialize(channel, capabilities))
        except ServerError as error:
            return None if isinstance(error, OtherEraError) else error

    tasks, waiting = Tasks(), list(order)
    pending: set[asyncio.Task[Connection | ServerError | None]] = set()
    try:
        while waiting or pending:
            pending |= {tasks.start(greet(waiting.pop(0)))} if waiting else set()
            patience = _PROBE_SECONDS if waiting else None
            done, pending = await asyncio.wait(pending, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            for outcome in filter(None, (task.result() for task in done)):
                if isinstance(outcome, ServerError):
                    raise outcome
                return outcome
        return channel  # it has refused both, as a modern server without `server/discover` would
    finally:
        await tasks.finish()


async def _initialize(channel: Channel, capabilities: Json) -> Json:
    params = {
        "protocolVersion": LEGACY_VERSIONS[0],
        "capabilities": eras.without_tasks(capabilities),
        "clientInfo": _CLIENT,
    }
    try:
        reply = await channel.request(RpcRequest(0, "initialize", params), Route())
    except NotMcpError as error:
        raise OtherEraError if error.http_status in (200, 400, 404, 405) else error from None
    greeting = member(reply.message, "result")
    if greeting.get("protocolVersion") not in LEGACY_VERSIONS:
        raise OtherEraError
    return greeting


async def _initialized(channel: Channel, greeting: Json) -> LegacyServer:
    await channel.send(notification("notifications/initialized"))
    return LegacyServer(channel, greeting)


@contextlib.asynccontextmanager
async def _closed_on_error(channel: Channel) -> AsyncIterator[None]:
    try:
        yield
    except BaseException:
        await channel.close()
        raise
