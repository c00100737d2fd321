"""A TLS handshake with the target, after which nothing is sent."""

import asyncio
import ssl
from typing import Any, cast

from mcpweir_core import egress
from mcpweir_scanners.live.http_target import HttpTarget
from mcpweir_scanners.live.server import NotCheckedError


class _Silent(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)


async def shake_hands(target: HttpTarget, context: ssl.SSLContext) -> tuple[str, dict[str, Any]]:
    """The version and the certificate. Raises OSError."""
    async with asyncio.timeout(target.timeout):
        try:
            transport = (await egress.current().connect(_Silent, target.address, context)).transport
        except egress.EgressError as error:
            raise NotCheckedError(f"It cannot be reached from here: {error}.") from None
    try:
        return transport.get_extra_info("ssl_object").version(), transport.get_extra_info("peercert")
    finally:
        transport.abort()
