"""One URL that speaks Streamable HTTP, in any era."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, TypeVar

from mcpweir_core.asgi import BodyTooLargeError
from mcpweir_core.client.connection import ServerError, too_large
from mcpweir_core.client.http_pool import HttpConnection, HttpPool
from mcpweir_core.wire import sse
from mcpweir_core.wire.messages import MAX_RESULT_BYTES

T = TypeVar("T")


class Head(NamedTuple):
    status: int
    headers: Mapping[bytes, bytes]
    events: sse.Parser | None  # if the answer is a stream


class HttpEndpoint:
    def __init__(self, url: str, headers: Mapping[str, str], timeout: float) -> None:
        self.timeout = timeout
        mcp_headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        self._pool = HttpPool(url, {**headers, **mcp_headers})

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
        request, outcome = self._pool.encode(method, headers, body), None
        connection = self._pool.take_idle() or await self._pool.connect()
        try:
            await connection.begin(request, None if is_endless else self.timeout)
            status, received = connection.status, connection.headers
            if status in (401, 403):
                raise ServerError("refused the gateway's credential")
            if status >= 300 or not received.get(b"content-type", b"").lower().startswith(
                b"text/event-stream"
            ):
                return await take(Head(status, received, None), await _whole_body(connection))
            head = Head(status, received, events := sse.Parser(MAX_RESULT_BYTES))
            if is_endless:
                await take(head, b"")
            while chunk := await connection.read():
                for data in events.feed(chunk):
                    if (outcome := await take(head, data)) is not None:
                        return outcome
            return None
        except BodyTooLargeError:
            raise too_large() from None
        finally:
            connection.release(is_finished=outcome is not None)

    def close(self) -> None:
        self._pool.close()


async def _whole_body(connection: HttpConnection) -> bytes:
    chunks, size = [], 0
    while True:
        chunks.append(await connection.read())
        size += len(chunks[-1])
        if size > MAX_RESULT_BYTES:
            raise BodyTooLargeError
        if connection.is_complete:
            return b"".join(chunks)
