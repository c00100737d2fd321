"""For `policy check`: shields that name what is not there, or leave a way around them."""

from collections.abc import Iterator, Mapping, Sequence

from mcpweir_core.text import visible
from mcpweir_core.wire.messages import Json, member
from mcpweir_core.yaml_file import Location
from mcpweir_policies.patterns import fits
from mcpweir_policies.policy_file import PolicyFile
from mcpweir_policies.selectors import Selector
from mcpweir_policies.shields.section import HandleKind, Input, Lists, Mints, Takes
from mcpweir_policies.tool_schema import ToolSchema

Named = Iterator[tuple[Location, tuple[str, ...]]]


def arguments_named(selector: Selector) -> Named:
    if isinstance(selector, Input):
        yield from selector.extra.named_arguments()
    elif isinstance(selector, Takes):
        yield from _each("arguments", selector.arguments)
    elif isinstance(selector, Mints) and selector.argument:
        yield ("argument",), _fixed_part(selector.argument)


def absent_from_result(selector: Selector, listed: Json) -> Iterator[tuple[Location, str]]:
    """Only an `outputSchema` can tell, and not one that just wraps a text."""
    declared = member(listed, "outputSchema")
    if not declared or member(declared, "properties", "result").get("type") == "string":
        return
    named = list(_each("at", selector.at)) if isinstance(selector, Lists) else []
    if isinstance(selector, Mints) and selector.result:
        named.append((("result",), _fixed_part(selector.result)))
    for key, path in named:
        if ToolSchema(declared).forms_of(path) == []:
            yield key, f"the outputSchema of {visible(listed['name'], 100)} has no '{'.'.join(path)}'."


def unguarded(file: PolicyFile, pinned: Mapping[str, Sequence[Json]]) -> Iterator[tuple[Location, str]]:
    """An allowed tool whose argument is named like a guarded one, as in `note_id`, but is not guarded."""
    for index, kind in enumerate(file.shields.handles if file.shields else ()):
        for server, tools in pinned.items():
            named = {f"{server}/{each['name']}": each for each in tools}
            telling = _telling_names(kind, list(named))
            for name, listed in named.items():
                for argument in sorted(telling.intersection(member(listed, "inputSchema", "properties"))):
                    if _is_open(file, name) and not _is_guarded(file, name, argument):
                        problem = (
                            f"{visible(name, 100)} also takes '{argument}', and no shield checks it there."
                        )
                        yield ("shields", "handles", index), f"{problem} Add it to `taken_by`, or deny it."


def without_process(file: PolicyFile, at_urls: Sequence[str]) -> Iterator[tuple[Location, str]]:
    for index, kind in enumerate(file.shields.handles if file.shields else ()):
        named = {text.partition("/")[0].lower() for _, part in kind.parts() for _, _, text in part.patterns()}
        for server in (each for each in at_urls if kind.ends_with_process and each.lower() in named):
            problem = (
                f"{server} is at a URL, so the gateway cannot see it restart. Use `mcpweir handles release`."
            )
            yield ("shields", "handles", index, "ends_with_process"), problem


def _telling_names(kind: HandleKind, tools: Sequence[str]) -> set[str]:
    parts = [each for each in (*kind.taken_by, *kind.released_by) if any(_names(each, one) for one in tools)]
    paths = (path for part in parts for path in part.arguments or ())
    return {path for path in paths if path.endswith(("_id", "Id", "_ids", "Ids"))}


def _is_open(file: PolicyFile, tool: str) -> bool:
    rules = [each for each in file.rules if each.is_enforced and _names(each, tool)]
    is_denied = any(each.effect == "deny" and each.when is None for each in rules)
    return any(each.effect == "allow" for each in rules) and not is_denied


def _is_guarded(file: PolicyFile, tool: str, argument: str) -> bool:
    parts = (each for _, each in file.selectors() if isinstance(each, Takes | Mints) and _names(each, tool))
    return any(path[:1] == (argument,) for part in parts for _, path in arguments_named(part))


def _names(selector: Selector, tool: str) -> bool:
    return any(fits(pattern, tool, is_broad=selector.restricts) for pattern in selector.tools or ())


def _each(key: str, paths: Sequence[str] | None) -> Named:
    return (((key, index), _fixed_part(path)) for index, path in enumerate(paths or ()))


def _fixed_part(path: str) -> tuple[str, ...]:
    return tuple(filter(None, path.partition("*")[0].partition("$")[0].split(".")))
