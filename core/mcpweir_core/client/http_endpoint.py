"""One URL that speaks Streamable HTTP, in any era."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, TypeVar

import aiohttp
from yarl import URL

from mcpweir_core.asgi import BodyTooLargeError
from mcpweir_core.client.connection import CONNECT_SECONDS, ServerError, too_large, too_slow
from mcpweir_core.http_client import new_session, read_limited
from mcpweir_core.wire import sse
from mcpweir_core.wire.messages import MAX_RESULT_BYTES

T = TypeVar("T")

# Below the 5 seconds after which uvicorn and Node close an idle connection. A call is never sent twice.
_KEEP_ALIVE_SECONDS = 2


class Head(NamedTuple):
    status: int
    is_stream: bool
    session_id: str | None


class HttpEndpoint:
    def __init__(self, url: str, headers: Mapping[str, str], timeout: float) -> None:
        self.timeout = timeout
        self._url = URL(url, encoded=True)
        self._headers = {
            **headers,
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        self._session = new_session(aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS))

    async def send(
        self,
        method: str,
        body: bytes,
        headers: Mapping[str, str],
        take: Callable[[Head, bytes], Awaitable[T | None]],
        *,
        is_endless: bool = False,
    ) -> T | None:
        """`take` gets the body, or each event with b"" for a sign of life, until it returns something."""
        timeout = aiohttp.ClientTimeout(
            sock_connect=CONNECT_SECONDS, sock_read=None if is_endless else self.timeout
        )
        try:
            async with self._session.request(
                method,
                self._url,
                data=body or None,
                headers={**self._headers, **headers},
                allow_redirects=False,
                timeout=timeout,
            ) as response:
                if response.status in (401, 403):
                    raise ServerError("refused the gateway's credential")
                is_stream = response.content_type == "text/event-stream" and response.status < 300
                head = Head(response.status, is_stream, response.headers.get("Mcp-Session-Id"))
                if not is_stream:
                    return await take(head, await read_limited(response, MAX_RESULT_BYTES))
                if is_endless:
                    await take(head, b"")
                async for data in sse.events(response.content.iter_any(), MAX_RESULT_BYTES):
                    if (outcome := await take(head, data)) is not None:
                        return outcome
                return None
        except BodyTooLargeError:
            raise too_large() from None
        except aiohttp.SocketTimeoutError:
            raise too_slow() from None
        except (aiohttp.ClientError, OSError) as error:
            raise ServerError("cannot be reached", cause=type(error).__name__) from None

    async def close(self) -> None:
        await self._session.close()
