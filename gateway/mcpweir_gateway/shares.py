"""Each caller's share of a worker, so that nobody's large or many requests starve the others."""

import asyncio
import contextlib
import time
import types
from collections.abc import Callable, Coroutine, Generator
from functools import partial
from typing import Any

from mcpweir_core.asgi import Headers, Message, Receive
from mcpweir_core.concurrency import Signal
from mcpweir_core.wire.messages import MAX_REQUEST_BYTES

MAX_OPEN_REQUESTS = 2000
MAX_OPEN_BYTES = 4 * MAX_REQUEST_BYTES
_SMALL_BYTES = 10_000
_SMALL_DIGITS = 4
_SLICE_SECONDS = 0.005
_COMPANY_SECONDS = 1

Work = Coroutine[Any, Any, None]


class TooManyOpenError(Exception):
    pass


class _Share:
    __slots__ = ("bytes", "requests")

    def __init__(self) -> None:
        self.requests = self.bytes = 0


class Shares:
    def __init__(self) -> None:
        self._shares: dict[str, _Share] = {}
        self._freed = Signal()
        self._turn = asyncio.Lock()
        self._used = self._rest_until = self._small_at = 0.0

    async def run(
        self,
        caller: str,
        headers: Headers,
        receive: Receive,
        serve: Callable[[Receive], Work],
        is_relayed: bool,
    ) -> None:
        """A relayed request has its room at the other worker. Two must not wait for each other."""
        share = self._shares.get(caller) or self._shares.setdefault(caller, _Share())
        if share.requests >= MAX_OPEN_REQUESTS:
            raise TooManyOpenError
        share.requests += 1
        try:
            declared = headers.get(b"content-length", b"")
            if len(declared) <= _SMALL_DIGITS and b"transfer-encoding" not in headers:
                self._small_at = time.monotonic()
                await serve(receive)
            else:
                size = min(int(declared.lstrip(b"0")[:10] or MAX_REQUEST_BYTES), MAX_REQUEST_BYTES)
                await self._run_large(_Share() if is_relayed else share, size, receive, serve)
        finally:
            share.requests -= 1
            if not share.requests:
                del self._shares[caller]

    async def _run_large(
        self, share: _Share, size: int, receive: Receive, serve: Callable[[Receive], Work]
    ) -> None:
        """Parsed, a body can take 25 times its size. One that must wait stays in the network's buffers."""
        seen = held = 0

        async def receive_in_turn() -> Message:
            nonlocal seen, held
            message = await receive()
            seen += len(message.get("body", b""))
            if seen >= _SMALL_BYTES and not held:
                while share.bytes + size > MAX_OPEN_BYTES:
                    await self._freed.wait(_COMPANY_SECONDS)
                share.bytes, held = share.bytes + size, size
            if held > seen and not message.get("more_body"):  # it had not said how long it is
                share.bytes, held = share.bytes - held + seen, seen
                self._freed.notify()
            return message

        try:
            await self._paced(serve(receive_in_turn))
        finally:
            share.bytes -= held
            self._freed.notify()

    @types.coroutine
    def _paced(self, work: Work) -> Generator[Any, None, None]:
        """Run `work` as a task would, but rest between its steps for as long as the slow ones took."""
        awaited: list[object] = []
        with contextlib.suppress(StopIteration):
            while True:
                step: Callable[[], object] = partial(work.send, None)
                try:
                    yield from awaited
                    if self._turn.locked() or time.monotonic() < self._rest_until:
                        yield from self._rest().__await__()
                except BaseException as error:
                    step = partial(work.throw, error)
                began = time.monotonic()
                try:
                    awaited = [step()]
                finally:
                    del step  # or an error would keep the body alive through its traceback
                    self._charge(began)

    def _charge(self, began: float) -> None:
        now = time.monotonic()
        self._used += now - began
        if self._used > _SLICE_SECONDS:
            # With no small call about, a short rest is enough for tokens and pages.
            has_company = began - self._small_at < _COMPANY_SECONDS
            self._rest_until, self._used = now + self._used / (1 if has_company else 8), 0

    async def _rest(self) -> None:
        async with self._turn:
            while (left := self._rest_until - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(max(left, 0.001))
