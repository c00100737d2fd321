"""Read valid arguments as their server will, so that a rule judges the call that runs."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from jsonschema_rs import ValidatorMap

from mcpweir_core import strict_json
from mcpweir_core.text import visible
from mcpweir_core.wire.messages import Json, imitated_key

MAX_STEPS = 100_000
_MAX_JSON_TEXTS = 4
_REMEMBERED = 1000
_JSON_START = re.compile(r"\s*(\[|\{|null)")
_CONDITIONAL = frozenset({"anyOf", "oneOf", "if", "dependentSchemas"})
_DEFAULT_BEARERS = frozenset({"default", "$ref", "allOf", "anyOf", "oneOf"})
_OPENERS = ("additionalProperties", "patternProperties", "unevaluatedProperties")


class InvalidArgumentsError(Exception):
    pass


class _Shape(NamedTuple):
    """What a set of subschemas says about an object."""

    declared: dict[str, list[str]]
    others: list[str]
    is_closed: bool
    defaulted: frozenset[str]


class SchemaIndex:
    """The parts of one schema, each under its JSON pointer."""

    def __init__(self, root: Json, validators: ValidatorMap) -> None:
        self._validators = validators
        self.parts = dict(_objects(root, "#"))
        # What earlier calls have worked out, where that holds for any value.
        self.applicable: dict[tuple[str, ...], list[str]] = {}
        self.shapes: dict[tuple[str, ...], _Shape] = {}
        self._anchors = {f"#{part['$anchor']}": at for at, part in self.parts.items() if "$anchor" in part}

    def accepts(self, pointer: str, value: Any) -> bool:
        validator = self._validators.get(pointer)
        return validator is None or validator.is_valid(value)

    def resolve(self, reference: object) -> str:
        local = str(reference).removeprefix(str(self.parts["#"].get("$id", "")).rstrip("#")) or "#"
        pointer = self._anchors.get(local, unquote(local))
        if pointer not in self.parts and pointer not in self._validators:
            raise InvalidArgumentsError("the tool's schema has a reference that the gateway cannot follow")
        return pointer


class Reader:
    """Reads one call."""

    def __init__(self, index: SchemaIndex) -> None:
        self._index = index
        self._parts = index.parts
        self._steps = 0

    def readings(self, arguments: Json) -> list[Json]:
        """The official SDK takes '["a"]' for a list, or not, argument by argument. So all ways count."""
        variants = [arguments]
        for name, text in arguments.items():
            if not (type(text) is str and _JSON_START.match(text)):
                continue
            declared = self._shape(self._applicable(["#"], arguments)).declared
            for value in self._decoded(name, text, declared[name]) if name in declared else ():
                variants += [variant | {name: value} for variant in variants]
                if len(variants) > 2**_MAX_JSON_TEXTS:
                    raise InvalidArgumentsError(
                        f"more than {_MAX_JSON_TEXTS} of them are JSON within a string"
                    )
        return [self._completed(variant, ["#"]) for variant in variants]

    def forms_of(self, path: Sequence[str]) -> list[Json] | None:
        applicable = list(self._alternatives("#"))
        for name in path:
            pointers = self._declared(applicable).get(name)
            if pointers is None:
                is_object = any(self._parts[at].get("type") in ("object", None) for at in applicable)
                return None if is_object and not self._is_closed(applicable) else []
            applicable = [at for pointer in pointers for at in self._alternatives(pointer)]
            items = [at for pointer in self._of_item(applicable, 0) for at in self._alternatives(pointer)]
            applicable += items  # a path looks through lists
        return [self._parts[at] for at in applicable] or None

    def _decoded(self, name: str, text: str, pointers: list[str]) -> list[Any]:
        """The value that a string spells in JSON, if the server could take it in the string's place."""
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return []
        kind = "null" if value is None else "array" if isinstance(value, list) else "object"
        is_offered = any(kind in str(part.get("type")) for at in pointers for part in self._forms(at))
        try:
            if all(self._index.accepts(pointer, value) for pointer in pointers):
                return [strict_json.loads(text.encode())]
        except ValueError:
            is_offered = True
        if is_offered:  # the server would decode it, and then bend it to fit
            raise InvalidArgumentsError(
                f"'{visible(name, 100)}' holds JSON that is not strictly valid for it"
            )
        return []

    def _completed(self, value: Any, pointers: list[str]) -> Any:
        if not (pointers and isinstance(value, dict | list)):
            return value
        applicable = self._applicable(pointers, value)
        if isinstance(value, list):
            if not any(self._parts[at].keys() & {"items", "prefixItems"} for at in applicable):
                return value
            # Past the positions that have a schema of their own, all items have the same.
            first_alike = max(_positional(self._parts[at]) for at in applicable)
            of_item = [self._of_item(applicable, at) for at in range(min(first_alike + 1, len(value)))]
            return [
                self._completed(item, of_item[min(at, first_alike)])
                if isinstance(item, dict | list)
                else item
                for at, item in enumerate(value)
            ]
        declared, others, is_closed, defaulted = self._shape(applicable)
        if not value.keys() <= declared.keys():
            refuse_imitations(value, declared)
            if is_closed:
                # A server may drop it, or know it as an alias. Either way the rule would be misled.
                stranger = next(key for key in value if key not in declared)
                raise InvalidArgumentsError(f"'{visible(stranger, 100)}' is not in the tool's schema")
        whole = value if value.keys() >= defaulted else self._defaults(declared, value) | value
        return {
            key: self._completed(item, declared.get(key, others)) if type(item) in (dict, list) else item
            for key, item in whole.items()
        }

    def _shape(self, applicable: list[str]) -> _Shape:
        shape = self._index.shapes.get(key := tuple(applicable))
        if shape is None:
            declared = self._declared(applicable)
            defaulted = frozenset(
                name for name, pointers in declared.items() if self._may_have_default(pointers)
            )
            shape = _Shape(
                declared, list(self._of_other_keys(applicable)), self._is_closed(applicable), defaulted
            )
            if len(self._index.shapes) < _REMEMBERED:
                self._index.shapes[key] = shape
        return shape

    def _may_have_default(self, pointers: list[str]) -> bool:
        return any(not _DEFAULT_BEARERS.isdisjoint(self._parts.get(at, ())) for at in pointers)

    def _applicable(self, pointers: list[str], value: Any) -> list[str]:
        """The subschemas that hold for `value`. Of alternatives, only those that it fits."""
        if known := self._index.applicable.get(key := tuple(pointers)):
            self._count_step()
            return known
        found: dict[str, None] = {}
        pending = list(pointers)
        while pending:
            at = pending.pop()
            if at in found or at not in self._parts:
                continue
            self._count_step()
            part, found[at] = self._parts[at], None
            pending += [
                self._index.resolve(part[keyword]) for keyword in ("$ref", "$dynamicRef") if keyword in part
            ]
            pending += _branches(at, part, "allOf")
            for keyword in ("anyOf", "oneOf"):
                pending += self._fitting(_branches(at, part, keyword), value)
            if "if" in part:
                pending.append(f"{at}/then" if self._index.accepts(f"{at}/if", value) else f"{at}/else")
            if "dependentSchemas" in part and isinstance(value, dict):
                pending += [
                    _child(f"{at}/dependentSchemas", name)
                    for name in part["dependentSchemas"]
                    if name in value
                ]
        if len(self._index.applicable) < _REMEMBERED and all(
            _CONDITIONAL.isdisjoint(self._parts[at]) for at in found
        ):
            self._index.applicable[key] = list(found)
        return list(found)

    def _fitting(self, branches: list[str], value: Any) -> list[str]:
        fitting = [branch for branch in branches if self._index.accepts(branch, value)]
        if len(fitting) > 1 and isinstance(value, dict):
            first, *rest = (
                self._defaults(self._declared(self._applicable([at], value)), value) for at in fitting
            )
            for other in rest:
                if names := [name for name in first | other if first.get(name, ...) != other.get(name, ...)]:
                    raise _ambiguous(names[0])
        return fitting

    def _declared(self, applicable: list[str]) -> dict[str, list[str]]:
        declared: dict[str, list[str]] = {}
        for at in applicable:
            for name in self._parts[at].get("properties", ()):
                self._count_step()
                declared.setdefault(name, []).append(_child(f"{at}/properties", name))
        return declared

    def _defaults(self, declared: dict[str, list[str]], value: Json) -> Json:
        defaults: Json = {}
        for name in declared.keys() - value.keys():
            self._count_step()
            for at in declared[name]:
                own = self._parts.get(at, {})
                for form in [own] if "default" in own else self._forms(at):
                    if "default" in form and defaults.setdefault(name, form["default"]) != form["default"]:
                        raise _ambiguous(name)
        return defaults

    def _forms(self, pointer: str) -> Iterator[Json]:
        return (self._parts[at] for at in self._alternatives(pointer))

    def _alternatives(self, pointer: str) -> Iterator[str]:
        """A subschema, with all that it refers to or offers as an alternative."""
        self._count_step()
        if pointer not in self._parts:
            return
        part = self._parts[pointer]
        yield pointer
        below = [at for keyword in ("allOf", "anyOf", "oneOf") for at in _branches(pointer, part, keyword)]
        for at in below + ([self._index.resolve(part["$ref"])] if "$ref" in part else []):
            yield from self._alternatives(at)

    def _is_closed(self, applicable: list[str]) -> bool:
        parts = [self._parts[at] for at in applicable]
        is_opened = any(part.get(keyword, False) is not False for part in parts for keyword in _OPENERS)
        # Below the top, an empty `properties` is how several libraries write a free-form map.
        has_list = any(part.get("properties") for part in parts) or (
            "#" in applicable and "properties" in self._parts["#"]
        )
        return has_list and not is_opened

    def _of_other_keys(self, applicable: list[str]) -> Iterator[str]:
        for at in applicable:
            if f"{at}/additionalProperties" in self._parts:
                yield f"{at}/additionalProperties"
            yield from (
                _child(f"{at}/patternProperties", key) for key in self._parts[at].get("patternProperties", ())
            )

    def _of_item(self, applicable: list[str], position: int) -> list[str]:
        candidates = (
            (f"{at}/prefixItems/{position}", f"{at}/items/{position}", f"{at}/items") for at in applicable
        )
        return [found for each in candidates for found in [p for p in each if p in self._parts][:1]]

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise InvalidArgumentsError(f"judging them exceeds the limit of {MAX_STEPS} objects and fields")


def refuse_imitations(value: Json, declared: Json) -> None:
    if imitated := imitated_key(value, declared):
        raise InvalidArgumentsError(f"a key differs from '{visible(imitated, 100)}' only by case")


def _ambiguous(name: str) -> InvalidArgumentsError:
    return InvalidArgumentsError(f"the default of '{visible(name, 100)}' is ambiguous here, so send it")


def _positional(part: Json) -> int:
    lists = (part.get("prefixItems"), part.get("items"))
    return max((len(each) for each in lists if isinstance(each, list)), default=0)


def _branches(pointer: str, part: Json, keyword: str) -> list[str]:
    return [f"{pointer}/{keyword}/{position}" for position in range(len(part.get(keyword, ())))]


def _child(pointer: str, key: object) -> str:
    return f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"


def _objects(value: object, pointer: str) -> Iterator[tuple[str, Json]]:
    if isinstance(value, dict):
        yield pointer, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _objects(item, _child(pointer, key))
