"""What a campaign has done so far."""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from mcpweir_core.sandbox.advice import NO_NETWORK, NO_WRITING
from mcpweir_fuzz.results.record import Record


class _Kind(NamedTuple):
    operation: str
    odd: str
    has_handles: bool
    are_live: bool


class Tally:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.phase = "starting"
        self.reached: set[str] = set()
        self.hindered: dict[str, str] = {}  # by operation, what it said that a sandbox would cause
        self._calls: Counter[_Kind] = Counter()

    def count(self, record: Record, *, has_handles: bool, are_live: bool) -> None:
        self._calls[_Kind(record.step.tool, record.step.odd, has_handles, are_live)] += 1
        if record.step.tool not in self.reached and record.worked:
            self.reached.add(record.step.tool)
        if not (record.step.odd or record.worked):
            said = record.outcome.text[:1000]
            if found := NO_WRITING.search(said) or NO_NETWORK.search(said):
                self.hindered[record.step.tool] = found[0]

    def live_share(self, handle_slots: Callable[[str], set[str]]) -> float | None:
        """Judged by what is known now, so the calls that it took to learn count too."""
        taking = live = 0
        for kind, count in self._calls.items():
            if (slots := handle_slots(kind.operation)) or kind.has_handles:
                taking += count
                live += count * (kind.has_handles and kind.are_live and kind.odd not in slots)
        return live / taking if taking else None
