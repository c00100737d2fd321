"""Stop the work on a request that is no longer wanted, or no longer allowed."""

import asyncio
from types import TracebackType
from typing import Self

from mcpweir_core.asgi import Receive

_WATCH_AFTER_SECONDS = 0.2  # most requests end sooner, and so never pay for a watcher


class Interruptible:
    """A block that `interrupt` leaves quietly. With `receive`, the client's hanging up does so too."""

    __slots__ = ("_is_active", "_receive", "_task", "_watcher", "was_interrupted")

    def __init__(self, receive: Receive | None = None) -> None:
        self.was_interrupted = False
        self._receive = receive
        self._watcher: asyncio.Task[None] | asyncio.TimerHandle | None = None

    def __enter__(self) -> Self:
        self._task, self._is_active = asyncio.current_task(), True
        if self._receive:
            self._watcher = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, self._start_watching)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _error: object, _trace: TracebackType | None
    ) -> bool:
        self._is_active = False
        if self._watcher:
            self._watcher.cancel()
        # A cancellation from elsewhere, such as a revocation, must go on.
        is_ours = self.was_interrupted and self._task is not None and self._task.uncancel() == 0
        return is_ours and kind is asyncio.CancelledError

    def interrupt(self) -> None:
        if self._is_active and self._task and not self.was_interrupted:
            self.was_interrupted = True
            self._task.cancel()

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while self._receive and (await self._receive())["type"] != "http.disconnect":
            pass
        self.interrupt()
