"""Fetch a URL that a stranger chose, without letting it reach into our network."""

import asyncio
import ipaddress
import socket
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from yarl import URL

from mcpweir_core import egress
from mcpweir_core.asgi import BodyTooLargeError
from mcpweir_core.urls import HttpUrl, ip_literal, parse_http_url

TIMEOUT_SECONDS = 5

# RFC 6890 and its updates. `is_global` differs between Python releases, so the list is spelled out.
_SPECIAL_USE = [
    ipaddress.ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.0.0.0/24", "192.0.2.0/24", "192.31.196.0/24", "192.52.193.0/24", "192.88.99.0/24"),
        *("192.168.0.0/16", "192.175.48.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24"),
        "224.0.0.0/3",
        "168.63.129.16/32",  # Azure's host agent answers on this public address
        # All of IPv6 outside global unicast, which takes in the IPv4-mapped and NAT64 forms.
        *("::/3", "4000::/2", "8000::/1"),
        *("2001::/23", "2001:db8::/32", "2002::/16", "2620:4f:8000::/48", "3fff::/20"),
    )
]
_LOOPBACK = [ipaddress.ip_network("127.0.0.0/8"), ipaddress.ip_network("::1/128")]
_UNREACHABLE = "its host could not be reached"

Resolver = Callable[[str, int], Awaitable[list[str]]]


class FetchError(Exception):
    """The message is for anyone. `detail` is for the log: it may describe our network."""

    def __init__(self, message: str, *, detail: str = "", passing: bool = False, status: int = 0) -> None:
        super().__init__(message)
        self.detail = detail or message
        self.passing = passing
        self.status = status  # of the host's answer, if that was the fault


class AddressRefusedError(FetchError):
    """The host has a special-use address, so nothing was sent."""


class Fetched(NamedTuple):
    body: bytes
    cache_control: str


async def resolve_with_system(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


class GuardedFetcher:
    def __init__(
        self,
        *,
        allow_loopback: bool,
        resolve: Resolver = resolve_with_system,
        socket_factory: Callable[[Any], socket.socket] | None = None,
        is_trusted: Callable[[HttpUrl], bool] = lambda _url: False,
    ) -> None:
        """A trusted URL is one that the operator chose. It may have any address, and use plain HTTP."""
        self._is_trusted = is_trusted
        self._allow_loopback = allow_loopback
        self._resolve = resolve
        self._socket_factory = socket_factory

    async def get(self, url: str, limit: int) -> Fetched:
        try:
            target = parse_http_url(url)
        except ValueError as error:
            raise FetchError(f"its URL {error}") from None
        if target.scheme != "https" and not self._is_trusted(target):
            raise FetchError("its URL must use https")
        return await self._fetch(url, target, limit)

    async def _fetch(self, url: str, target: HttpUrl, limit: int) -> Fetched:
        # Only now, since aiohttp takes 7 MB and many a worker never fetches anything.
        from aiohttp import ClientError

        from mcpweir_core.checked_sessions import session_to
        from mcpweir_core.http_client import new_session, read_limited

        outgoing, headers = egress.current(), {"Accept": "application/json"}
        is_proxy_checking = outgoing.proxy_checks_addresses and not ip_literal(target.host)
        is_foreign = not self._is_trusted(target)  # a stranger must not send requests under our certificate
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                if outgoing.proxy_for(target) and (is_proxy_checking or not is_foreign):
                    session = new_session(is_anonymous=is_foreign)
                else:
                    addresses = await self._checked_addresses(target)
                    session = session_to(target, addresses, self._socket_factory, is_anonymous=is_foreign)
                async with (
                    session,
                    session.get(URL(url, encoded=True), headers=headers, allow_redirects=False) as response,
                ):
                    _check_status(response.status)
                    return Fetched(
                        await read_limited(response, limit), response.headers.get("Cache-Control", "")
                    )
        except BodyTooLargeError:
            raise FetchError(f"it exceeds the limit of {limit // 1024} KiB") from None
        except (OSError, UnicodeError, ClientError) as error:
            raise FetchError(_UNREACHABLE, detail=repr(error), passing=True) from None

    async def _checked_addresses(self, target: HttpUrl) -> list[str]:
        addresses = (
            [target.host] if ip_literal(target.host) else await self._resolve(target.host, target.port)
        )
        if self._is_trusted(target):
            return addresses
        for text in addresses:
            address = ipaddress.ip_address(text)
            if self._allow_loopback and any(address in network for network in _LOOPBACK):
                continue
            if any(address in network for network in _SPECIAL_USE):
                # Worded as for an unknown host, so that nobody can map our internal names.
                raise AddressRefusedError(_UNREACHABLE, detail=f"{text} is a special-use address")
        return addresses


def _check_status(status: int) -> None:
    if status != 200:
        # Bot filters answer 403 to servers, so it says nothing about the document.
        passing = status in (403, 408, 429) or status >= 500
        raise FetchError(f"its host answered {status}, not 200", passing=passing, status=status)
