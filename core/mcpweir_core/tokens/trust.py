"""What a verifier believes right now: the issuer's keys, and what the issuer has revoked.

Order comes from a sequence and never from a clock. A token carries the sequence at which it was
issued, and a revocation ends the tokens with its handle and a lower sequence.
"""

import abc
import hashlib
import time
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from jwt import PyJWK

from mcpweir_core.concurrency import Signal
from mcpweir_core.encoding import b64url

CUT_OFF_SECONDS = 30
_PRUNE_SECONDS = 60

Target = Literal["token", "grant", "user", "client", "server", "key", "issuer"]


def handle_of(target: Target, identifier: str) -> str:
    """The name under which the feed speaks of a thing. User ids are random, so theirs cannot be guessed."""
    return b64url(hashlib.sha256(f"{target}\0{identifier}".encode()).digest()[:16])


EVERYTHING = handle_of("issuer", "")


class Revocation(NamedTuple):
    sequence: int
    handle: str
    expires_at: int  # by then, every token that it ends has expired


class Trust(abc.ABC):
    def __init__(self, issuer: str) -> None:
        self.issuer = issuer
        self.keys: dict[str, PyJWK] = {}
        self.cursor = 0
        self.changed = Signal()
        self.watchers: set[Callable[[], None]] = set()
        self._revoked: dict[str, Revocation] = {}
        self._confirmed_at = float("-inf")
        self._clock_lag = 0.0
        self._pruned_at = time.monotonic()

    @abc.abstractmethod
    async def catch_up(self, sequence: int = 0) -> None:
        """Wait briefly to be current and to know of `sequence`. May raise UnavailableError."""

    @property
    def age(self) -> float:
        return time.monotonic() - self._confirmed_at

    @property
    def is_cut_off(self) -> bool:
        return self.age > CUT_OFF_SECONDS

    @abc.abstractmethod
    def is_current(self) -> bool:
        """Whether a token can be judged now, without catching up first."""

    def now(self) -> float:
        """The later of our clock and the issuer's, so that no token outlives its revocation entry."""
        return time.time() + self._clock_lag

    def is_revoked(self, handles: Iterable[str], sequence: int) -> bool:
        for handle in handles:
            revocation = self._revoked.get(handle)
            if revocation is not None and sequence < revocation.sequence:
                return True
        return False

    def _learn(self, cursor: int, revocations: Iterable[Revocation]) -> None:
        for revocation in revocations:
            self._revoked[revocation.handle] = max(
                revocation, self._revoked.get(revocation.handle, revocation)
            )
        self.cursor = cursor
        self._alert_watchers()
        self.changed.notify()
        if time.monotonic() - self._pruned_at > _PRUNE_SECONDS:
            self._pruned_at = time.monotonic()
            self._prune(self.now())

    def _prune(self, now: float) -> None:
        self._revoked = {handle: entry for handle, entry in self._revoked.items() if entry.expires_at > now}

    def _alert_watchers(self) -> None:
        for watcher in list(self.watchers):
            watcher()
