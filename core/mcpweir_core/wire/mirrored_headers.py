"""Body values that Streamable HTTP mirrors into headers ("Request Metadata")."""

import base64
import re
from decimal import Decimal

_PREFIX, _SUFFIX = "=?base64?", "?="
_PLAIN = re.compile(r"([\x21-\x7e]([\x20-\x7e]*[\x21-\x7e])?)?")
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")

Mirrored = str | int | float | bool

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
}


def encode(value: Mirrored) -> str:
    text = _as_text(value)
    if _PLAIN.fullmatch(text) and not _is_wrapped(text):
        return text
    return _PREFIX + base64.b64encode(text.encode()).decode() + _SUFFIX


def matches(header: bytes, value: Mirrored) -> bool:
    try:
        text = header.decode("ascii")
        if _is_wrapped(text):
            text = base64.b64decode(text[len(_PREFIX) : -len(_SUFFIX)], validate=True).decode()
    except ValueError:
        return False
    if type(value) in (int, float) and _NUMBER.fullmatch(text) and Decimal(text) == Decimal(str(value)):
        return True
    return text == _as_text(value)


def _is_wrapped(text: str) -> bool:
    return text.startswith(_PREFIX) and text.endswith(_SUFFIX)


def _as_text(value: Mirrored) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
