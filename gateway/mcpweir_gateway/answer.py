"""The HTTP answer to one request: JSON, or an event stream once there is more than one thing to say."""

import asyncio
import contextlib

from mcpweir_core import asgi
from mcpweir_core.asgi import HeaderList, Message, Receive, Response, Send
from mcpweir_core.client.connection import Reply
from mcpweir_core.wire import messages, sse
from mcpweir_core.wire.messages import Json

_KEEP_ALIVE_SECONDS = 15
_LAST_WORDS_SECONDS = 0.5
_JSON_HEADERS = (asgi.JSON, asgi.NO_STORE)


class Answer:
    __slots__ = ("_keeper", "_send", "is_stream", "receive")

    def __init__(self, send: Send, receive: Receive) -> None:
        self.receive = receive  # which tells when the client has hung up
        self.is_stream = False
        self._send = send
        self._keeper: asyncio.Task[None] | asyncio.TimerHandle | None = None

    async def notify(self, message: Json | None) -> None:
        if not self.is_stream:
            self.is_stream = True
            self._keeper = asyncio.get_running_loop().call_later(
                _KEEP_ALIVE_SECONDS, self._start_keeping_alive
            )
            await self._send({"type": "http.response.start", "status": 200, "headers": sse.HEADERS})
        chunk = sse.frame(messages.encode(message)) if message else sse.KEEP_ALIVE
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def finish(self, reply: Reply, headers: HeaderList = ()) -> None:
        self.close()
        data = reply.raw or messages.encode(reply.message)
        if self.is_stream:
            await self._send({"type": "http.response.body", "body": sse.frame(data)})
        elif reply.was_streamed:
            await Response(200, sse.HEADERS, sse.frame(data)).send_to(self._send)
        else:
            await Response(reply.status, _JSON_HEADERS, data).send_to(self._send, headers)

    async def break_off(self, reply: Reply) -> None:
        """End a stream at whichever point it is, without waiting for a client that does not read."""
        with contextlib.suppress(TimeoutError, RuntimeError):  # the latter if it has just ended
            async with asyncio.timeout(_LAST_WORDS_SECONDS):
                body = b"\n\n" + sse.frame(messages.encode(reply.message))
                await self._send({"type": "http.response.body", "body": body})

    async def end_stream(self) -> None:
        """Without a response."""
        if not self.is_stream:
            await self.notify(None)
        self.close()
        await self._send({"type": "http.response.body", "body": b""})

    async def pass_on(self, message: Message) -> None:
        """A piece of an answer that another worker has made."""
        self.is_stream |= sse.HEADERS[0] in message.get("headers", ())
        await self._send(message)

    async def respond(self, response: Response) -> None:
        await response.send_to(self._send)

    def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()

    def _start_keeping_alive(self) -> None:
        self._keeper = asyncio.create_task(self._keep_alive())

    async def _keep_alive(self) -> None:
        while True:
            await self.notify(None)
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
