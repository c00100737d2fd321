"""What every outgoing HTTP request has in common."""

import aiohttp

from mcpweir_core.asgi import BodyTooLargeError


def new_session(connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
    """No cookies, since callers share a session, and no compression, since sizes are limited."""
    return aiohttp.ClientSession(
        connector=connector,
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
