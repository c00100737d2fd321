"""Reading the claims of another issuer's token, and conditions on them."""

import re
import time
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_EMAIL = "email"
_VERDICTS = ("email_verified", "xms_edov")


def _as_list(value: object) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not values or not all(type(each) in (str, int, bool) and each != "" for each in values):
        raise ValueError("must be a value, or a list of values such as [first, second]")
    return [_text(each) for each in values]


_Values = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | int | bool | list[str])]
# Every claim must have one of its values. `*` stands for any run of characters.
Condition = Annotated[dict[str, _Values], Field(min_length=1)]


def auth_time_of(claims: Mapping[str, Any]) -> float:
    """0 if the provider does not say, since it may have let them in on an old session."""
    claimed = claims.get("auth_time")
    return float(min(claimed, time.time())) if isinstance(claimed, int | float) and claimed > 0 else 0


def holds(condition: Mapping[str, list[str]], claims: Mapping[str, Any]) -> bool:
    return all(
        any(
            _pattern(wanted, name == _EMAIL).fullmatch(value)
            for value in _values(claims, name)
            for wanted in values
        )
        for name, values in condition.items()
    )


def groups_of(mapping: Mapping[str, Mapping[str, list[str]]], claims: Mapping[str, Any]) -> list[str]:
    return sorted(group for group, condition in mapping.items() if holds(condition, claims))


def find(claims: object, name: str) -> Any:
    """A dot steps into an object, unless it is part of a claim's own name, as in `kubernetes.io`."""
    if not isinstance(claims, Mapping):
        return None
    if name in claims:
        return claims[name]
    parents = [name[:at] for at, character in enumerate(name) if character == "." and name[:at] in claims]
    return find(claims[parents[-1]], name[len(parents[-1]) + 1 :]) if parents else None


def is_vouched_for(claims: Mapping[str, Any], name: str) -> bool:
    """At many providers, people type their own address. Entra ID has a claim of its own for this."""
    return name != _EMAIL or any(_text(claims.get(verdict)) == "true" for verdict in _VERDICTS)


def lacks(claims: Mapping[str, Any], name: str) -> bool:
    """An address is of no use without word on whether it is verified."""
    return find(claims, name) is None or (name == _EMAIL and claims.keys().isdisjoint(_VERDICTS))


def completed(claims: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """The address can change between two answers, so each vouches only for the one that it names."""
    address = claims.get(_EMAIL, more.get(_EMAIL))
    return {
        name: value
        for answer in (more, claims)
        for name, value in answer.items()
        if name not in _VERDICTS or answer.get(_EMAIL) == address
    }


def _values(claims: Mapping[str, Any], name: str) -> list[str]:
    if not is_vouched_for(claims, name):
        return []
    found = find(claims, name)
    values = found if isinstance(found, list) else [found]
    return [_text(each) for each in values if type(each) in (str, int, bool)]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@cache
def _pattern(wanted: str, ignores_case: bool) -> re.Pattern[str]:
    # Each inner part is taken at its first place, with no way back, so matching stays linear.
    first, *rest = map(re.escape, wanted.split("*"))
    source = (
        first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + "".join(f".*{part}" for part in rest[-1:])
    )
    return re.compile(source, re.IGNORECASE | re.ASCII if ignores_case else 0)
