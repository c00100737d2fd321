"""What every outgoing HTTP request has in common."""

from typing import Any

import aiohttp
from yarl import URL

from mcpweir_core import egress
from mcpweir_core.asgi import BodyTooLargeError


class _TrustingOurAuthorities(aiohttp.ClientRequest):
    is_anonymous = False

    def __init__(self, method: str, url: URL, **options: Any) -> None:
        if url.scheme == "https":
            try:
                options["ssl"] = egress.current().tls_for(None if self.is_anonymous else url.raw_host)
            except egress.EgressError as error:
                raise aiohttp.ClientOSError(str(error)) from None
        super().__init__(method, url, **options)


class _Anonymous(_TrustingOurAuthorities):
    is_anonymous = True


async def _through_proxy(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    proxy = egress.current().proxy_for(egress.address_of(request.url))
    if proxy is None:
        return await send(request)
    for_proxy, for_tunnel = ({}, proxy.headers) if request.is_ssl() else (proxy.headers, {})
    request.update_proxy(URL.build(scheme="http", host=proxy.host, port=proxy.port), None, for_tunnel)
    request.headers.update(for_proxy)
    # aiohttp's errors show the headers of their request, and so the proxy's credential.
    try:
        return await send(request)
    except aiohttp.ClientResponseError as error:
        status = error.status
    finally:
        request.headers.popall("Proxy-Authorization", None)
    raise aiohttp.ClientConnectionError(f"the proxy answered {status}")


def new_session(
    connector: aiohttp.BaseConnector | None = None, *, may_use_proxy: bool = True, is_anonymous: bool = False
) -> aiohttp.ClientSession:
    """It follows `egress`. No cookies, since callers share it. No compression, since sizes are limited."""
    is_local = isinstance(connector, aiohttp.UnixConnector)
    return aiohttp.ClientSession(
        connector=connector,
        request_class=_Anonymous if is_anonymous else _TrustingOurAuthorities,
        middlewares=[_through_proxy] if may_use_proxy and not is_local else [],
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        headers={"User-Agent": "mcpweir", "Accept-Encoding": "identity"},
    )


async def read_limited(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > limit:
            raise BodyTooLargeError(f"the answer exceeds the limit of {limit} bytes")
    return bytes(body)
