"""Patterns such as `shop/*`, and an index that finds those which fit a name."""

import fnmatch
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, Field

from mcpweir_policies.uri_readings import readings, spellings

T = TypeVar("T")
Kind = Literal["tools", "resources", "prompts"]
KINDS: tuple[Kind, ...] = ("tools", "resources", "prompts")
_ONE_PATTERN = "must be one pattern, with * as the only wildcard. Write several as [shop/a, shop/b]"


@lru_cache(4096)
def glob(pattern: str, *, ignore_case: bool) -> re.Pattern[str]:
    """Only `*` is special, since URIs hold `?` and `[`. fnmatch's translation does not backtrack."""
    return re.compile(
        fnmatch.translate(re.sub(r"([?\[])", r"[\1]", pattern)), re.IGNORECASE if ignore_case else 0
    )


def check_uri_pattern(pattern: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.*-]+/[^\s].*", pattern):
        raise ValueError("must be server/name, such as shop/refund, shop/* or */*")
    if re.search(r"[{}]", pattern):
        raise ValueError("cannot hold {...}. Write * in its place, or several patterns as [shop/a, shop/b]")
    if re.search(r",\s|\s$", pattern):
        raise ValueError(_ONE_PATTERN)
    return pattern


def check_name_pattern(pattern: str) -> str:
    if re.search(r"[,|?\[\]]|\s\S*/", check_uri_pattern(pattern)):
        raise ValueError(_ONE_PATTERN)
    return pattern


NamePattern = Annotated[str, AfterValidator(check_name_pattern)]
NamePatterns = Annotated[list[NamePattern], Field(min_length=1)]
UriPatterns = Annotated[list[Annotated[str, AfterValidator(check_uri_pattern)]], Field(min_length=1)]


class _Pattern(NamedTuple):
    server: str
    name: str
    is_broad: bool
    fits_as_sent: bool  # if False, it is only for the other readings of a URI
    positions: list[int]  # of the owners that share it


class PatternIndex(Generic[T]):
    def __init__(self) -> None:
        self._owners: list[T] = []
        self._literal: dict[tuple[Kind, str], list[_Pattern]] = {}
        self._positions: dict[tuple[Kind, str, str, bool, bool], list[int]] = {}
        self._wild: dict[Kind, list[tuple[re.Pattern[str], _Pattern]]] = {kind: [] for kind in KINDS}

    def add(self, owner: T, patterns: Iterator[tuple[Kind, int, str]], *, is_broad: bool) -> None:
        """What restricts is broad, and covers every case and spelling. What grants covers just one."""
        for kind, _, text in patterns:
            server, _, name = text.partition("/")
            for form in (spellings if is_broad else readings)(name) if kind == "resources" else {name}:
                fields = (server, form, is_broad, is_broad or form == name)
                positions = self._positions.setdefault((kind, *fields), [])
                if not positions:
                    self._add_pattern(kind, _Pattern(*fields, positions))
                positions.append(len(self._owners))
        self._owners.append(owner)

    def _add_pattern(self, kind: Kind, pattern: _Pattern) -> None:
        if "*" in pattern.name:
            self._wild[kind].append((glob(pattern.name, ignore_case=pattern.is_broad), pattern))
        else:
            self._literal.setdefault((kind, _folded(pattern.name)), []).append(pattern)

    def find(self, server: str, kind: Kind, name: str, *, as_sent: bool = True) -> list[T]:
        """In the order in which they were added."""
        named = [
            each
            for each in self._literal.get((kind, _folded(name)), ())
            if each.is_broad or each.name == name
        ]
        named += [pattern for regex, pattern in self._wild[kind] if regex.match(name)]
        positions: set[int] = set()
        for pattern in named:
            if (pattern.fits_as_sent or not as_sent) and glob(pattern.server, ignore_case=True).match(server):
                positions.update(pattern.positions)
        return [self._owners[position] for position in sorted(positions)]


def fits(pattern: str, full_name: str, *, is_broad: bool) -> bool:
    server, _, name = full_name.partition("/")
    of_server, _, of_name = pattern.partition("/")
    return bool(
        glob(of_server, ignore_case=True).match(server) and glob(of_name, ignore_case=is_broad).match(name)
    )


def _folded(name: str) -> str:
    # As wide as a regular expression's IGNORECASE, which takes both Turkish i's for the Latin one.
    return name.upper().casefold().replace("\u0307", "")
