"""Paths such as `items.email` into a JSON value. Lists are looked through, and `*` is any key."""

from collections.abc import Iterator
from typing import Any


def found_at(value: Any, path: str, *, is_broad: bool) -> Iterator[Any]:
    """A broad search ignores the case of keys, and also gives a plain value that stands in the way."""
    return _below(value, [] if path == "." else path.split("."), is_broad)


def leaves(value: Any, *, with_keys: bool = False) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += reversed([*item, *item.values()] if with_keys else item.values())
        elif isinstance(item, list):
            pending += reversed(item)
        elif item is not None:
            yield str(item)


def _below(value: Any, keys: list[str], is_broad: bool) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _below(item, keys, is_broad)
    elif keys and isinstance(value, dict):
        for key, item in value.items():
            if keys[0] in ("*", key) or (is_broad and key.casefold() == keys[0].casefold()):
                yield from _below(item, keys[1:], is_broad)
    elif value is not None and (is_broad or not keys):
        yield value
