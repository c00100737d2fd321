"""HTTP sessions that connect only to addresses which have been checked."""

import asyncio
import contextlib
import ipaddress
import socket
import ssl
from collections.abc import Callable
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.client_proto import ResponseHandler

from mcpweir_core import egress
from mcpweir_core.http_client import new_session
from mcpweir_core.urls import HttpUrl


class _CheckedAddresses(AbstractResolver):
    """Hands aiohttp the addresses that were checked, so a second DNS answer cannot swap them."""

    def __init__(self, addresses: list[str]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass


class _CheckedTunnel(aiohttp.BaseConnector):
    """Names only a checked address to the proxy, which would otherwise look the host up again."""

    def __init__(self, proxy: egress.Proxy, addresses: list[str], target: HttpUrl) -> None:
        super().__init__()
        self._proxy, self._target = proxy, target
        self._addresses = sorted(addresses, key=lambda address: ":" in address)  # many proxies lack IPv6

    async def _create_connection(self, req: aiohttp.ClientRequest, *_: Any, **__: Any) -> ResponseHandler:
        loop, host = asyncio.get_running_loop(), self._target.host
        tls = req.ssl if isinstance(req.ssl, ssl.SSLContext) else True
        _transport, protocol = await loop.create_connection(
            lambda: ResponseHandler(loop), sock=await self._tunnel(), ssl=tls, server_hostname=host
        )
        return protocol

    async def _tunnel(self) -> socket.socket:
        for address in self._addresses[:-1]:
            with contextlib.suppress(OSError):
                return await self._proxy.tunnel(address, self._target.port)
        return await self._proxy.tunnel(self._addresses[-1], self._target.port)


def session_to(
    target: HttpUrl,
    addresses: list[str],
    socket_factory: Callable[[Any], socket.socket] | None,
    *,
    is_anonymous: bool,
) -> aiohttp.ClientSession:
    proxy = egress.current().proxy_for(target)
    local = [each for each in addresses if ipaddress.ip_address(each).is_loopback]
    connector: aiohttp.BaseConnector
    if proxy and not local:
        connector = _CheckedTunnel(proxy, addresses, target)
    else:
        # The proxy's loopback is not ours, and nothing else may pass it by.
        resolver = _CheckedAddresses(local if proxy else addresses)
        connector = aiohttp.TCPConnector(resolver=resolver, socket_factory=socket_factory)
    return new_session(connector, may_use_proxy=False, is_anonymous=is_anonymous)
