"""JSON that every parser reads the same way."""

import math
from typing import Any

import jiter
from pydantic_core import to_json

MAX_DEPTH = 64
_TOO_DEEP = f"nesting exceeds the limit of {MAX_DEPTH} levels"


def loads(data: bytes) -> Any:
    """Raise ValueError for repeated keys, lone surrogates, infinities and deep nesting."""
    try:
        value = jiter.from_json(data, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
    except ValueError as error:
        if str(error).startswith("recursion limit"):  # its own, which lies beyond ours
            raise ValueError(_TOO_DEEP) from None
        raise
    level = [value]
    for depth in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is dict or kind is list:
                if depth == MAX_DEPTH:
                    raise ValueError(_TOO_DEEP)
                below.extend(item.values() if kind is dict else item)
            elif kind is float and math.isinf(item):  # jiter reads 1e999 as infinity
                raise ValueError("a number is out of range")
        if not below:
            break
        level = below
    return value


def dumps(value: object) -> bytes:
    return to_json(value)
