"""A tool's input schema, used so that a rule and the server read a call in the same way."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from mcpweir_core import asgi
from mcpweir_core.text import visible
from mcpweir_core.wire import mirrored_headers
from mcpweir_core.wire.messages import Json, imitated_key
from mcpweir_gateway.inbound import header_mismatch
from mcpweir_gateway.settings import HEADER_NAME

_ALTERNATIVES = ("allOf", "anyOf", "oneOf")
_CONDITIONALS = ("then", "else")


class InvalidArgumentsError(Exception):
    pass


class ToolSchema:
    def __init__(self, schema: object) -> None:
        """Raises ValueError for a schema that cannot be used without fetching, or at all."""
        if not isinstance(schema, dict):
            raise ValueError("inputSchema is not an object")
        self._validator = jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=False, mask="the value"
        )
        self._mirrored = list(_mirrored_properties(schema, ()))
        self._shape = _Shape(schema, [schema])

    def as_understood(self, arguments: Json) -> Json:
        """The arguments with the schema's defaults, once they are known to be valid and unambiguous."""
        try:
            self._validator.validate(arguments)
        except jsonschema_rs.ValidationError as error:
            where = visible(".".join(map(str, error.instance_path)), 100) or "arguments"
            raise InvalidArgumentsError(f"{where}: {visible(error.message, 300)}") from None
        except (ValueError, OverflowError):
            raise InvalidArgumentsError("they cannot be checked against the tool's schema") from None
        completed: Json = self._shape.complete(arguments)
        return completed

    def checked_headers(self, arguments: Json, headers: asgi.Headers) -> dict[str, str]:
        """Mcp-Param-* headers, rebuilt from the body. Any other would reach the server unjudged."""
        rebuilt = {}
        for header, path in self._mirrored:
            value: object = arguments
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            sent = headers.get(header.lower().encode())
            if isinstance(value, str | int | float):
                if sent is None or not mirrored_headers.matches(sent, value):
                    raise header_mismatch(header)
                rebuilt[header] = mirrored_headers.encode(value)
            elif sent is not None:
                raise header_mismatch(header)
        return rebuilt


class _Shape:
    """Everything that any applicable subschema declares about one place in the arguments."""

    def __init__(self, root: Json, schemas: Iterable[object]) -> None:
        self._root = root
        self._schemas = list(_applicable(root, schemas))
        self._declared: dict[str, list[object]] = {}
        for properties in self._values("properties", dict):
            for name, schema in properties.items():
                self._declared.setdefault(name, []).append(schema)
        self._defaults = {}
        for name, declarations in self._declared.items():
            defaults = [
                schema["default"] for schema in _applicable(root, declarations) if "default" in schema
            ]
            if defaults and all(default == defaults[0] for default in defaults):
                self._defaults[name] = defaults[0]
        self._below: dict[object, _Shape] = {}

    def complete(self, value: Any) -> Any:
        if not self._schemas:
            return value
        if isinstance(value, list):
            items = self._shape_below(list)
            return [items.complete(item) if isinstance(item, dict | list) else item for item in value]
        if imitated := imitated_key(value, self._declared):
            raise InvalidArgumentsError(f"a key differs from '{visible(imitated, 100)}' only by case")
        return self._defaults | {
            key: self._shape_below(key if key in self._declared else dict).complete(item)
            if isinstance(item, dict | list)
            else item
            for key, item in value.items()
        }

    def _shape_below(self, step: object) -> "_Shape":
        """`step` is a declared name, `dict` for any other name, or `list` for an item."""
        if step not in self._below:
            if step is list:
                tuples = [*self._values("prefixItems", list), *self._values("items", list)]
                schemas = [*self._values("items", dict), *(schema for each in tuples for schema in each)]
            elif step is dict:
                patterned = (
                    schema for each in self._values("patternProperties", dict) for schema in each.values()
                )
                schemas = [*self._values("additionalProperties", dict), *patterned]
            else:
                schemas = self._declared[str(step)]
            self._below[step] = _Shape(self._root, schemas)
        return self._below[step]

    def _values(self, keyword: str, kind: type) -> list[Any]:
        return [schema[keyword] for schema in self._schemas if isinstance(schema.get(keyword), kind)]


def _applicable(root: Json, schemas: Iterable[object]) -> Iterator[Json]:
    pending, seen = list(schemas), set()
    while pending:
        schema = pending.pop()
        if not isinstance(schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        yield schema
        pending += [branch for keyword in _ALTERNATIVES for branch in schema.get(keyword, ())]
        pending += [schema.get(keyword) for keyword in _CONDITIONALS]
        pending.append(_referenced(root, schema.get("$ref")))


def _referenced(root: Json, reference: object) -> object:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        try:
            target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return target


def _mirrored_properties(schema: Json, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for name, declared in schema.get("properties", {}).items():
        if isinstance(declared, dict):
            if "x-mcp-header" in declared:
                suffix = declared["x-mcp-header"]
                if not (isinstance(suffix, str) and HEADER_NAME.fullmatch(suffix)):
                    raise ValueError("x-mcp-header is not a header name")
                yield f"Mcp-Param-{suffix}", (*path, name)
            yield from _mirrored_properties(declared, (*path, name))
