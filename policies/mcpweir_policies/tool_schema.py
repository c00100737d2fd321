"""A tool's input schema: which arguments are valid, and which are mirrored into headers."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

import jsonschema_rs

from mcpweir_core.text import visible
from mcpweir_core.wire.messages import Json, member
from mcpweir_core.wire.mirrored_headers import HEADER_NAME
from mcpweir_policies.argument_reading import InvalidArgumentsError, Reader, SchemaIndex, refuse_imitations

_EXPLAINED_VALUES = 200
_EXPLAINED_DEPTH = 4
_UNUSABLE = "a rule reads them, but the tool's input schema is not usable"


class ToolSchema:
    def __init__(self, schema: object) -> None:
        self._schema: Json = schema if isinstance(schema, dict) else {}
        self._properties = _properties(self._schema)
        self._mirrored = list(_mirrored_properties(self._schema, ()))
        self._validator: jsonschema_rs.Validator | None = None
        with contextlib.suppress(ValueError, RecursionError):  # invalid, or it would have to be fetched
            if isinstance(schema, dict):
                self._validator = jsonschema_rs.validator_for(
                    schema, offline=True, validate_formats=False, mask="the value"
                )

    def validate(self, arguments: Json) -> None:
        if not arguments.keys() <= self._properties.keys():
            refuse_imitations(arguments, self._properties)
        if self._validator is not None and not self._validator.is_valid(arguments):
            raise mismatch(self._validator, arguments)

    def readings(self, arguments: Json) -> list[Json]:
        """Each way in which the server might understand valid arguments, with the schema's defaults."""
        try:
            return Reader(self._index).readings(arguments)
        except (RecursionError, TypeError, ValueError):
            # It is circular, or misuses a keyword of another draft.
            raise InvalidArgumentsError(_UNUSABLE) from None

    def mirrored_values(self, arguments: Json) -> Iterator[tuple[str, object]]:
        """Each Mcp-Param-* header that the schema declares, with the argument that it mirrors."""
        for header, path in self._mirrored:
            yield header, member(arguments, *path[:-1]).get(path[-1])

    def forms_of(self, path: Sequence[str]) -> list[Json] | None:
        """The subschemas that may describe an argument: none if it cannot exist, and None if that is open."""
        try:
            return Reader(self._index).forms_of(path)
        except (InvalidArgumentsError, RecursionError, TypeError, ValueError):
            return None

    @cached_property
    def _index(self) -> SchemaIndex:
        if self._validator is None:
            raise InvalidArgumentsError(_UNUSABLE)
        validators = jsonschema_rs.validator_map_for(self._schema, offline=True, validate_formats=False)
        return SchemaIndex(self._schema, validators)


def mismatch(validator: jsonschema_rs.Validator, arguments: Json) -> InvalidArgumentsError:
    # An explanation holds an error for every branch of every alternative, which grows exponentially.
    depths = list(islice(_depths(arguments, 0), _EXPLAINED_VALUES + 1))
    if len(depths) <= _EXPLAINED_VALUES and max(depths) <= _EXPLAINED_DEPTH:
        for error in validator.iter_errors(arguments):
            where = visible(".".join(map(str, error.instance_path)), 100) or "arguments"
            return InvalidArgumentsError(f"{where}: {visible(error.message, 300)}")
    return InvalidArgumentsError("they do not match the tool's input schema")


def _depths(value: object, depth: int) -> Iterator[int]:
    yield depth
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _depths(item, depth + 1)


def _properties(schema: Json) -> Json:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _mirrored_properties(schema: Json, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for name, declared in _properties(schema).items():
        if isinstance(declared, dict):
            suffix = declared.get("x-mcp-header")
            if isinstance(suffix, str) and HEADER_NAME.fullmatch(suffix):
                yield f"Mcp-Param-{suffix}", (*path, name)
            yield from _mirrored_properties(declared, (*path, name))
