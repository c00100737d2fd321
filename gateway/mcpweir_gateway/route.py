"""`<issuer>/mcp/<name>`: HTTP in both eras, around the one gateway."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import TYPE_CHECKING

from mcpweir_core import asgi
from mcpweir_core.asgi import Headers, Receive, Response, Scope, Send
from mcpweir_core.client.connection import Reply
from mcpweir_core.errors import UnavailableError
from mcpweir_core.interruption import Interruptible
from mcpweir_core.tokens.access_tokens import VerifiedToken
from mcpweir_core.tokens.resource_guard import RELAYED, ResourceGuard
from mcpweir_core.wire import messages, trace_context
from mcpweir_core.wire.messages import Json, RpcError
from mcpweir_gateway import inbound
from mcpweir_gateway.answer import Answer
from mcpweir_gateway.client import Client
from mcpweir_gateway.gateway import Gateway
from mcpweir_gateway.homes import ServerHome
from mcpweir_gateway.legacy.endpoint import LegacyEndpoint
from mcpweir_gateway.refusals import MissingScopeError, unavailable
from mcpweir_gateway.shares import MAX_OPEN_REQUESTS, Shares, TooManyOpenError

if TYPE_CHECKING:
    from mcpweir_gateway.workers import Home, Workers

_CUT_OFF = "The call was cut off, since its token has ended or the gateway is stopping."
_WRONG_METHOD = Response(405, [(b"allow", b"POST")])
_TOO_MANY = asgi.error_response(
    429,
    "temporarily_unavailable",
    f"The caller is at the limit of {MAX_OPEN_REQUESTS:,} open requests.",
    [(b"retry-after", b"1")],
)


class GatewayRoute:
    def __init__(
        self,
        guard: ResourceGuard,
        gateway: Gateway,
        legacy: LegacyEndpoint,
        workers: "Workers | None",
        home: ServerHome | None,
        shares: Shares,
    ) -> None:
        self._shares = shares
        self._guard = guard
        self._gateway = gateway
        self._legacy = legacy
        self._workers = workers
        self._home = home
        self._standing: set[Interruptible] = set()

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return self._guard.serve(self._within_share, scope, receive, send)

    def end_standing_streams(self) -> None:
        """They would never end by themselves, and so hold up a shutdown."""
        for work in self._standing:
            work.interrupt()

    async def _within_share(
        self, token: VerifiedToken, headers: Headers, scope: Scope, receive: Receive, send: Send
    ) -> None:
        handle = partial(self._handle, token, headers, scope, send)
        try:
            await self._shares.run(token.caller.id, headers, receive, handle, RELAYED in scope)
        except TooManyOpenError:
            await _TOO_MANY.send_to(send)

    async def _handle(
        self, token: VerifiedToken, headers: Headers, scope: Scope, send: Send, receive: Receive
    ) -> None:
        verb, answer = scope["method"], Answer(send, receive)
        client = Client(token.caller, is_revoked=partial(self._guard.is_revoked, token))
        if verb != "POST" and not (verb in ("GET", "DELETE") and b"mcp-session-id" in headers):
            await answer.respond(_WRONG_METHOD)
            return
        message: Json = {}
        body, is_legacy = b"", False
        try:
            if verb == "POST":
                message = messages.parse_object(body := await inbound.read_body(headers, receive))
                if trace_id := trace_context.settle(message, headers):
                    client = client._replace(trace_id=trace_id)
            is_legacy = verb != "POST" or inbound.is_legacy(headers, message)
            await self._serve(client, scope, headers, body, message, is_legacy, answer)
        except asyncio.CancelledError:
            # Its token was revoked. Several SDKs would wait for ever on a stream that just ends.
            if answer.is_stream and "id" in message and message.get("method") != "subscriptions/listen":
                await answer.break_off(
                    _failure(RpcError(messages.INTERNAL_ERROR, _CUT_OFF), message, is_legacy)
                )
            raise
        except UnavailableError:
            await answer.finish(_failure(unavailable(), message, is_legacy))
        except RpcError as error:
            if isinstance(error, MissingScopeError) and not answer.is_stream:
                await answer.respond(self._guard.step_up(token.caller, [*token.caller.scopes, *error.scopes]))
            else:
                await answer.finish(_failure(error, message, is_legacy))
        except asgi.DisconnectedError:
            return
        finally:
            answer.close()

    async def _serve(
        self,
        client: Client,
        scope: Scope,
        headers: Headers,
        body: bytes,
        message: Json,
        is_legacy: bool,
        answer: Answer,
    ) -> None:
        verb = scope["method"]
        # Hanging up cancels a request in 2026-07-28, and did not before.
        work = Interruptible(answer.receive if verb == "GET" or not is_legacy else None)
        if verb == "GET" or message.get("method") == "subscriptions/listen":
            self._standing.add(work)
        try:
            with work:
                if home := self._workers and await self._other_home(self._workers, client, is_legacy):
                    # The other worker polls a task for as long as this request stays open.
                    is_waiting = is_legacy and message.get("method") == "tasks/result"
                    with Interruptible(answer.receive if is_waiting else None):
                        await home.relay(scope, headers, body, answer.pass_on)
                else:
                    await self._serve_here(client, verb, headers, message, is_legacy, answer)
        finally:
            self._standing.discard(work)
        if work.was_interrupted and answer.is_stream:
            await answer.end_stream()

    async def _serve_here(
        self, client: Client, verb: str, headers: Headers, message: Json, is_legacy: bool, answer: Answer
    ) -> None:
        if self._home:
            await self._home.enter()
        if is_legacy:
            await self._legacy.serve(client, verb, message, headers, answer)
        else:
            request = messages.as_request(message)
            inbound.check_envelope(request, headers)
            await answer.finish(await self._gateway.answer(client, request, headers, answer.notify))

    async def _other_home(self, workers: "Workers", client: Client, is_legacy: bool) -> "Home | None":
        home = await self._gateway.home_of(client, is_legacy=is_legacy)
        return None if home is None else workers.find_other(home)


def _failure(error: RpcError, message: Json, is_legacy: bool) -> Reply:
    request_id = message.get("id")
    # Older clients read no JSON-RPC error from an HTTP error, and take 404 for the end of their session.
    is_about_transport = error.code in (
        messages.PARSE_ERROR,
        messages.INVALID_REQUEST,
        messages.HEADER_MISMATCH,
    )
    status = 200 if is_legacy and request_id is not None and not is_about_transport else error.status
    return Reply(error.message_for(request_id if type(request_id) in (str, int) else None), None, status)
