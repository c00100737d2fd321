"""A private value, and where it stands in a text."""

from typing import NamedTuple

MAX_CHARACTERS = 8 << 20  # in one message, and in one user's values


class Value(NamedTuple):
    label: str
    text: str
    is_literal: bool = False  # it stood in JSON as a number, true or false
    alias: str = ""  # a shorter spelling, such as a phone number without its country

    @property
    def key(self) -> tuple[str, str]:
        return self.label, self.text


class Span(NamedTuple):
    start: int
    end: int
    value: Value


class UninspectableError(Exception):
    """The message completes the sentence "It was withheld, since ..."."""


class Effort:
    """Bounds the work on one message, whatever a hostile text makes each step cost."""

    LIMIT = 250_000

    def __init__(self) -> None:
        self._left: float = self.LIMIT

    def spend(self, checks: float) -> None:
        self._left -= checks
        if self._left < 0:
            raise UninspectableError(
                f"searching it for private data exceeds the limit of {self.LIMIT:,} checks"
            )
