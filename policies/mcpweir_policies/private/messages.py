"""Visit everything in a server's message that can carry data, and leave what the protocol itself needs."""

import base64
import contextlib
import re
from collections.abc import Set
from typing import Any, Protocol

from mcpweir_core.wire.messages import META_SERVER, META_SUBSCRIPTION, Json
from mcpweir_core.word_sets import word_set
from mcpweir_policies.private.named_fields import NamedFields
from mcpweir_policies.private.values import UninspectableError

# They hold more of the protocol's own objects.
_NESTING = word_set("""
    result error params content contents messages resource resources resourceTemplates annotations completion
    icons modelPreferences toolChoice notifications
""")
# They hold a word, a number or a date of the protocol's.
_FIXED = word_set("""
    jsonrpc method type role mimeType resultType cacheScope ttlMs isError code level mode status createdAt
    lastUpdatedAt pollIntervalMs progress total size priority audience lastModified hasMore maxTokens
    temperature includeContext costPriority speedPriority intelligencePriority theme
""")
_WORD = re.compile(r"[A-Za-z][\w./+-]{0,99}(?:; ?charset=[\w-]{1,20})?|2\.0|\d{4}-\d\d-\d\dT[\d:.+Z-]{1,30}")
_SEALED = word_set("requestState taskId taskIds")  # by the gateway
_SEAL = re.compile(r"[\w-]{10,}\.[0-9a-f]{32}|[\w-]{40,}", re.ASCII)
_AMOUNTS = word_set("progress total size")  # they may repeat a private number, and cannot be a text
_URIS = word_set("uri uriTemplate url src")
_SCHEMAS = word_set("requestedSchema tools")
_DATA = word_set("""
    _meta text data structuredContent name title description message statusMessage logger values systemPrompt
    stopSequences metadata input
""")
_OWN_META = (META_SERVER, META_SUBSCRIPTION)
_NO_FIELDS = NamedFields(())
_WITHHELD = "The gateway withheld binary content, which it cannot search for private data."


class Visitor(Protocol):
    def text(self, text: str, /, *, is_uri: bool = False) -> str: ...

    def number(self, number: float, /) -> float | str: ...

    def field(self, label: str, value: str | float, /) -> str: ...


def walked(
    message: Json, visitor: Visitor, *, fields: NamedFields, public_keys: Set[str], allows_binary: bool
) -> Json:
    """A copy, since other requests may hold the same message."""
    try:
        return _Walk(visitor, fields, public_keys, allows_binary=allows_binary).members(message, "id")
    except RecursionError:
        raise UninspectableError("it is nested too deeply") from None


class _Walk:
    def __init__(
        self, visitor: Visitor, fields: NamedFields, public_keys: Set[str], *, allows_binary: bool
    ) -> None:
        self._public_keys = public_keys
        self._visitor, self._fields, self._allows_binary = visitor, fields, allows_binary

    def _nested(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._nested(each) for each in value]
        if not isinstance(value, dict):
            return self._data(value, (), self._fields)
        if isinstance(value.get("resource"), dict) and "blob" in value["resource"]:
            value = value | {"resource": self._blob(value["resource"])}
            return self.members(value, "resource")
        if "blob" in value:
            return self._blob(value)
        if value.get("type") in ("image", "audio"):
            return self.members(value, "data") if self._allows_binary else {"type": "text", "text": _WITHHELD}
        return self.members(value)

    def members(self, value: Json, done: str = "") -> Json:
        copy: Json = {}
        for key, item in value.items():
            if key in _AMOUNTS and type(item) in (int, float) and self._visitor.number(item) != item:
                copy |= {key: 0} if key == "progress" else {}  # which alone must be there
            elif key in (done, "progressToken") or _is_the_protocols(key, item):
                copy[key] = item
            elif key in _NESTING:
                copy[key] = self._nested(item)
            elif key == "inputRequests" and isinstance(item, dict):
                copy[key] = {self._returnable(name): self._nested(each) for name, each in item.items()}
            elif key == "nextCursor" and isinstance(item, str):
                copy[key] = self._returnable(item)
            elif key in _URIS and isinstance(item, str):
                copy[key] = self._visitor.text(item, is_uri=True)
            elif key in _SCHEMAS:  # where `name` declares a field, and holds no name
                copy[key] = self._data(item, (), _NO_FIELDS)
            elif key in _DATA or key in _FIXED:
                copy[key] = self._data(item, (), self._fields)
            else:
                copy |= self._data({key: item}, (), self._fields)
        return copy

    def _returnable(self, text: str) -> str:
        """The client sends it back, so no placeholder can stand in it."""
        if self._visitor.text(text) != text:
            raise UninspectableError("its cursor, or the name of one of its questions, is private")
        return text

    def _blob(self, resource: Json) -> Json:
        with contextlib.suppress(ValueError, TypeError):
            text = base64.b64decode(resource["blob"], validate=True).decode()
            if "\0" not in text and not text.startswith("%PDF"):
                blob = base64.b64encode(self._visitor.text(text).encode()).decode()
                return self.members(resource | {"blob": blob}, "blob")
        if self._allows_binary:
            return self.members(resource, "blob")
        return self.members({"uri": resource.get("uri")}) | {"mimeType": "text/plain", "text": _WITHHELD}

    def _data(self, value: Any, keys: tuple[str, ...], fields: NamedFields, label: str | None = None) -> Any:
        if isinstance(value, dict):
            copy = {}
            for key, item in value.items():
                if key in _OWN_META and not keys:
                    copy[key] = item
                    continue
                below = (*keys, key)
                its_label = label or (fields.label_at(below) if fields else None)
                shown = key if key in self._public_keys else self._visitor.text(key)
                copy[shown] = self._data(item, below, fields, its_label)
            return copy
        if isinstance(value, list):
            return [self._data(each, keys, fields, label) for each in value]
        if value is None or value == "":
            return value
        if label:
            return self._visitor.field(label, value)
        if isinstance(value, str):
            return self._visitor.text(value)
        return value if isinstance(value, bool) else self._visitor.number(value)


def _is_the_protocols(key: str, value: Any) -> bool:
    if key in _SEALED:
        return all(_SEAL.fullmatch(str(each)) for each in (value if isinstance(value, list) else [value]))
    if key not in _FIXED:
        return False
    if isinstance(value, list):
        return all(each in ("user", "assistant") for each in value)
    return bool(_WORD.fullmatch(value)) if isinstance(value, str) else not isinstance(value, dict)
