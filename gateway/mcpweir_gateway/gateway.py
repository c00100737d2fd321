"""The path of every request, whichever eras the client and the server speak."""

import asyncio
import logging

from mcpweir_core.asgi import Headers
from mcpweir_core.client.connection import Notify, Reply, Route, ServerError, reply_with
from mcpweir_core.wire.messages import INTERNAL_ERROR, Json, RpcError, RpcRequest
from mcpweir_gateway.checkpoint import Checkpoint
from mcpweir_gateway.client import Client
from mcpweir_gateway.outbound import Outbound
from mcpweir_gateway.passage import Passage
from mcpweir_gateway.refusals import RefusedCallError, as_reply
from mcpweir_gateway.services import Services
from mcpweir_gateway.shields.shielding import Shielding
from mcpweir_gateway.upstream import Upstream

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, upstream: Upstream, services: Services) -> None:
        self.upstream = upstream
        self._audit = services.store.audit
        self._checkpoint = Checkpoint(upstream, services)
        self._shielding = Shielding(upstream, services)
        self._outbound = Outbound(upstream, services)
        self._privacy = services.privacy
        self._in_force = services.in_force

    async def answer(self, client: Client, request: RpcRequest, headers: Headers, notify: Notify) -> Reply:
        """`request` has the form of 2026-07-28. It is what gets judged, and what gets sent."""

        async def pass_on(message: Json | None) -> None:
            if message and self._has_shields(passage):
                message = await self._shielding.notification(client, passage, message)
            message = message and await self._outbound.notification(client, passage, message)
            if message and self._has_private_data(passage):
                message = await self._privacy.notification(self.upstream.name, client, passage, message)
            await notify(message)

        try:
            passage = await self._checkpoint.admit(client, request, headers)
            if passage.question is not None:
                return reply_with(request, passage.question)
            # Yielding makes concurrent requests take each step together, while the CPU has its code cached.
            await asyncio.sleep(0)
            credential = self.upstream.credential_for(client.caller)
            route = Route(
                pass_on,
                passage.headers,
                client.session or client.identity,
                credential,
                client.call_tag,
                client.is_revoked,
            )
            if self._has_shields(passage):
                reply = await self._shielding.request(client, passage, route)
            else:
                reply = await self.upstream.request(client, passage.request, route)
            # A modern client's answer is made a stream as it is finished.
            if reply.was_streamed and client.session:
                await notify(None)
            reply = await self._outbound.reply(client, passage, reply)
            if self._has_private_data(passage):
                return await self._privacy.reply(self.upstream.name, client, passage, reply)
            return reply
        except RefusedCallError as refusal:
            return as_reply(request, refusal)
        except ServerError as failure:
            raise self._explained(failure) from None

    async def home_of(self, client: Client, *, is_legacy: bool) -> str | None:
        try:
            return await self.upstream.home_of(client, is_legacy=is_legacy)
        except ServerError as failure:
            raise self._explained(failure) from None

    def _has_shields(self, passage: Passage) -> bool:
        return bool(self._in_force.policy.file.shields or (passage.verdict and passage.verdict.shields))

    def _has_private_data(self, passage: Passage) -> bool:
        return bool(self._in_force.policy.file.private or (passage.call and passage.call.restored))

    def _explained(self, failure: ServerError) -> RpcError:
        name = self.upstream.name
        self.upstream.note_failure()
        self._audit.tally("upstream.failed", "", name)
        log.warning("Server %s %s%s", name, failure, failure.cause and f": {failure.cause}")
        return RpcError(INTERNAL_ERROR, f"The server '{name}' {failure}.", status=failure.status)
