"""Server-sent events, framed on bytes: text methods would also split on U+2028."""

import codecs
from collections.abc import AsyncIterable, AsyncIterator

from mcpweir_core.asgi import BodyTooLargeError

KEEP_ALIVE = b":\n\n"
HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


def frame(data: bytes) -> bytes:
    return b"event: message\ndata: " + b"\ndata: ".join(data.splitlines()) + b"\n\n"


async def events(chunks: AsyncIterable[bytes], limit: int) -> AsyncIterator[bytes]:
    """The data of each `message` event. A comment or any other event gives b"", as a sign of life."""
    data = bytearray()
    is_message = True
    async for line in _lines(chunks, limit):
        name, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
        if not line:
            yield bytes(data).strip() if is_message else b""
            data.clear()
            is_message = True
        elif name == b"data":
            data += value.removeprefix(b" ") + b"\n"
            _check_size(data, limit)
        elif name == b"event":
            is_message = value.strip() in (b"", b"message")
        elif not name:
            yield b""


async def _lines(chunks: AsyncIterable[bytes], limit: int) -> AsyncIterator[bytes]:
    pending = bytearray()
    after_return = False
    async for chunk in chunks:
        rest = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            pending += piece
            _check_size(pending, limit)
            if piece.endswith((b"\n", b"\r")):
                yield bytes(pending).rstrip(b"\r\n")
                pending.clear()


def _check_size(buffer: bytearray, limit: int) -> None:
    if len(buffer) > limit:
        raise BodyTooLargeError(f"an event exceeds the limit of {limit} bytes")
