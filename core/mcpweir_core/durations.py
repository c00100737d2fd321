"""Spans of time as people write them: 30s, 5m, 8h, 7d, or a number of seconds."""

import re
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_UNITS = {"": 1, "s": 1, "m": MINUTE, "h": HOUR, "d": DAY}


def seconds_in(value: object) -> int:
    if str(value).endswith("M"):
        raise ValueError("could be months or minutes. Write it as 30d or 5m")
    match = re.fullmatch(r"([0-9]{1,9}) ?([smhd]?)", str(value).strip().lower())
    if not match:
        raise ValueError("must be a span of time, such as 30s, 5m, 8h or 7d")
    return int(match[1]) * _UNITS[match[2]]


Seconds = Annotated[
    int,
    BeforeValidator(seconds_in),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["30s", "5m"]}),
]
