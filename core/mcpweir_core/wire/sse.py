"""Server-sent events, framed on bytes: text methods would also split on U+2028."""

import codecs
from collections.abc import Iterator

from mcpweir_core.asgi import BodyTooLargeError

KEEP_ALIVE = b":\n\n"
HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


def frame(data: bytes) -> bytes:
    return b"event: message\ndata: " + b"\ndata: ".join(data.splitlines()) + b"\n\n"


class Parser:
    def __init__(self, limit: int) -> None:
        self.last_id = b""
        self.retry_seconds: float | None = None
        self._limit = limit
        self._line = bytearray()
        self._data = bytearray()
        self._id = b""
        self._is_message = True
        self._is_after_return = False

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The data of each `message` event. A comment or any other event gives b"", as a sign of life."""
        rest = chunk.removeprefix(b"\n") if self._is_after_return else chunk
        self._is_after_return = chunk.endswith(b"\r")
        for piece in rest.splitlines(keepends=True):
            self._line += piece
            if len(self._line) + len(self._data) > self._limit:
                raise BodyTooLargeError(f"an event exceeds the limit of {self._limit} bytes")
            if piece.endswith((b"\n", b"\r")):
                line = bytes(self._line).rstrip(b"\r\n")
                self._line.clear()
                if (data := self._take(line)) is not None:
                    yield data

    def _take(self, line: bytes) -> bytes | None:
        name, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
        if not line:
            data = bytes(self._data).strip() if self._is_message else b""
            self._data.clear()
            self._is_message, self.last_id = True, self._id
            return data
        if name == b"data":
            self._data += value.removeprefix(b" ") + b"\n"
        elif name == b"event":
            self._is_message = value.strip() in (b"", b"message")
        elif name == b"id":
            self._id = value.strip()
        elif name == b"retry" and value.strip().isdigit():
            self.retry_seconds = int(value.strip()[:9]) / 1000
        return None if name else b""
