"""How a policy names a campaign's operations and their arguments."""

import json
import re
from collections.abc import Iterable

from mcpweir_core.wire.messages import Json
from mcpweir_fuzz.operations import VARIABLE, Operation
from mcpweir_fuzz.slots import Slot
from mcpweir_policies.learning import means_just_itself
from mcpweir_policies.patterns import Kind, check_uri_pattern

_PLAIN_KEY = re.compile(r"[^.*\[\],$]+")


class Names:
    def __init__(self, server: str) -> None:
        self.server = server

    def of(self, operation: Operation) -> tuple[Kind, str] | None:
        """None for a list, and for a name that a pattern would take for more than itself."""
        listed = operation.listed
        if operation.method in ("tools/call", "prompts/get"):
            kind: Kind = "tools" if operation.is_tool else "prompts"
            is_plain = means_just_itself(kind, f"server/{listed['name']}")
            return (kind, f"{self.server}/{listed['name']}") if is_plain else None
        uri = listed.get("uriTemplate", listed.get("uri"))
        if not (isinstance(uri, str) and uri.isprintable() and "*" not in VARIABLE.sub("", uri)):
            return None
        try:
            return "resources", check_uri_pattern(
                f"{self.server}/{re.sub(r'[*]+', '*', VARIABLE.sub('*', uri))}"
            )
        except ValueError:
            return None

    def selector(self, operation: Operation) -> Json | None:
        """With a condition, where one tool stands for several operations."""
        if (named := self.of(operation)) is None:
            return None
        fixed = [each for each in operation.root.children if "const" in each.schema and each.is_required]
        tests = [f"args[{_literal(each.key)}] == {_literal(each.schema['const'])}" for each in fixed]
        has_actions = operation.name != operation.tool and tests
        return {named[0]: [named[1]]} | ({"when": " && ".join(tests)} if has_actions else {})

    def patterns(self, operations: Iterable[Operation]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for kind, pattern in dict.fromkeys(filter(None, map(self.of, operations))):
            found.setdefault(kind, []).append(pattern)
        return found


def path_of(keys: Iterable[str | int]) -> str | None:
    """None if a path cannot hold one of the keys."""
    named = [each for each in keys if isinstance(each, str)]
    is_plain = all(each in ("*", "$key") or _PLAIN_KEY.fullmatch(each) for each in named)
    return (".".join(named) or ".") if is_plain else None


def is_any_key(slot: Slot) -> bool:
    """It stands for each member of a free-form map."""
    return (
        slot.path[-1:] == ("label",) and slot.parent is not None and not slot.parent.schema.get("properties")
    )


def identifier(*parts: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", "-".join(parts))
    return re.sub(r"[^a-z0-9]+", "-", spaced.lower()).strip("-")[:60] or "object"


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
