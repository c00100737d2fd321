"""Everything that can be asked of a server, in one form: tools, resources, prompts, lists and tasks."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote

import jsonschema_rs

from mcpweir_core.client.connection import Connection, Route
from mcpweir_core.client.listing import list_all
from mcpweir_core.wire import eras
from mcpweir_core.wire.messages import Json, member, named_entries, new_request
from mcpweir_core.word_sets import word_set
from mcpweir_fuzz import words
from mcpweir_fuzz.slots import Slot, read_slots
from mcpweir_policies.argument_reading import InvalidArgumentsError
from mcpweir_policies.tool_schema import ToolSchema

VARIABLE = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
_DISPATCHING = word_set("action operation op command method mode")
_MAX_ACTIONS = 20
_MAX_FIXED_RESOURCES = 10


class Operation:
    def __init__(
        self, tool: str, method: str, listed: Json, action: str = "", whole: Json | None = None
    ) -> None:
        self.tool = tool
        self.name = f"{tool} {action}" if action else tool
        self._action = action
        self.method = method
        self.listed = listed
        self.listed_whole = whole or listed  # with all of its actions
        self.is_tool = method == "tools/call"
        self.description = listed["description"] if isinstance(listed.get("description"), str) else ""
        self.not_found: set[frozenset[str]] = set()  # how it was seen to answer an unknown handle
        self.hints = member(listed, "annotations")

    @cached_property
    def root(self) -> Slot:
        return read_slots(member(self.listed, "inputSchema"))

    @cached_property
    def slots(self) -> dict[str, Slot]:
        return {slot.name: slot for slot in self.root.walk()}

    @cached_property
    def input_schema(self) -> ToolSchema:
        return ToolSchema(self.listed.get("inputSchema"))

    @cached_property
    def output_schema(self) -> jsonschema_rs.Validator | None:
        with contextlib.suppress(ValueError, RecursionError):  # invalid, or it would have to be fetched
            if self.is_tool and isinstance(schema := self.listed.get("outputSchema"), dict):
                return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)
        return None

    @cached_property
    def verb(self) -> words.Verb:
        if not self.is_tool:
            return "delete" if self.method == "tasks/cancel" else "read"
        named = words.verb_of(self._action or self.name)
        if named == "unknown" and self.hints.get("readOnlyHint") is True:
            return "read"
        return words.verb_of(self._opening) if named == "unknown" else named

    @cached_property
    def nouns(self) -> frozenset[str]:
        return words.nouns_of(self.name if self.is_tool else VARIABLE.sub("", self.name))

    @cached_property
    def says_it_destroys(self) -> bool:
        said = words.words_of(f"{self._action or self.name} {self._opening}")
        return self.verb == "delete" and not words.DESTROYING.isdisjoint(said)

    @property
    def _opening(self) -> str:
        """The verb of its description, which says more than an unusual name."""
        first = [word for word in words.words_of(self.description[:40])[:2] if not word.endswith("ly")]
        return first[0] if first and not self._action else ""

    def admits(self, arguments: Any) -> bool:
        try:
            self.input_schema.validate(arguments)
        except (InvalidArgumentsError, AttributeError):
            return False
        except ValueError:  # a lone surrogate, which no schema rules out
            pass
        return True

    def params(self, arguments: Any) -> Json:
        if self.method in ("tools/call", "prompts/get"):
            return {"name": self.listed["name"], "arguments": arguments}
        if "uriTemplate" in self.listed:
            return {
                "uri": VARIABLE.sub(lambda found: _expanded(found, arguments), self.listed["uriTemplate"])
            }
        return {"uri": self.listed["uri"]} if "uri" in self.listed else member(arguments)


async def list_operations(connection: Connection, redacted: Callable[[Any], Any]) -> list[Operation]:
    async def listed_as(kind: str) -> list[Json]:
        return list(redacted(await list_all(connection, kind)))

    discovery = await connection.request(new_request("server/discover", {}), Route())
    offered = member(discovery.message, "result", "capabilities")
    found = [each for listed in await listed_as("tools") for each in _tool(listed)]
    found.append(_method("tools/list"))
    if "prompts" in offered:
        found += [_method("prompts/list"), *map(_prompt, await listed_as("prompts"))]
    if "resources" in offered:
        templates = await listed_as("resourceTemplates")
        found += [_method("resources/list", cursor=False), _method("resources/read", uri=True)]
        found += [_method("resources/templates/list"), *map(_template, templates)]
        for each in (await listed_as("resources"))[:_MAX_FIXED_RESOURCES]:
            found.append(Operation(each["uri"], "resources/read", each | {"inputSchema": {}}))
    if eras.has_tasks(offered):
        found += [_method("tasks/get", taskId=True), _method("tasks/cancel", taskId=True)]
    return found


def _tool(listed: Json) -> list[Operation]:
    """A tool that creates, reads or deletes by one of its arguments is an operation for each."""
    whole, schema = Operation(listed["name"], "tools/call", listed), member(listed, "inputSchema")
    for slot in whole.root.children:
        verbs = {words.verb_of(str(option)) for option in slot.options[:_MAX_ACTIONS]}
        if slot.is_required and len(verbs - {"unknown"}) > 1 and slot.words & _DISPATCHING:
            fixed = {
                str(option): schema
                | {"properties": member(schema, "properties") | {slot.key: {"const": option}}}
                for option in slot.options[:_MAX_ACTIONS]
            }
            return [
                Operation(whole.tool, whole.method, listed | {"inputSchema": narrowed}, action, listed)
                for action, narrowed in fixed.items()
            ]
    return [whole]


def _method(method: str, **is_required: bool) -> Operation:
    return Operation(method, method, {"inputSchema": _strings(is_required)})


def _prompt(listed: Json) -> Operation:
    arguments = named_entries(listed.get("arguments"), "name")
    schema = _strings({each["name"]: each.get("required") is True for each in arguments})
    return Operation(f"prompts/get {listed['name']}", "prompts/get", listed | {"inputSchema": schema})


def _template(listed: Json) -> Operation:
    variables = VARIABLE.finditer(listed["uriTemplate"])
    schema = _strings({name: found[1] not in ("?", "&") for found in variables for name in _names(found)})
    return Operation(listed["uriTemplate"], "resources/read", listed | {"inputSchema": schema})


def _strings(is_required: dict[str, bool]) -> Json:
    required = [name for name in is_required if is_required[name]]
    return {"properties": {name: {"type": "string"} for name in is_required}, "required": required}


def _names(variable: re.Match[str]) -> Iterator[str]:
    return (name.rstrip("*") for name in variable[2].split(","))


def _expanded(variable: re.Match[str], arguments: Json) -> str:
    """RFC 6570, for plain strings."""
    operator, safe = variable[1], "/:" if variable[1] == "+" else ""
    values = {
        name: quote(str(arguments[name]), safe, errors="replace")
        for name in _names(variable)
        if name in arguments
    }
    if operator in ("?", "&"):
        return operator * bool(values) + "&".join(f"{name}={value}" for name, value in values.items())
    return operator.strip("+") + (operator.strip("+#") or ",").join(values.values())
