"""Hold a policy against the definitions that it is for. A rule that can never match protects nothing."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mcpweir_core.text import visible
from mcpweir_core.wire.messages import Json
from mcpweir_core.yaml_file import Location, YamlFile, nearest
from mcpweir_policies.conditions import Expression
from mcpweir_policies.definitions import Definition
from mcpweir_policies.engine import unknown_server
from mcpweir_policies.patterns import Kind, PatternIndex, glob
from mcpweir_policies.pins import ServerPins
from mcpweir_policies.policy_file import Destination, Limit, PolicyFile, Rule
from mcpweir_policies.private.problems import absent_fields
from mcpweir_policies.private.section import Restore
from mcpweir_policies.selectors import Selector
from mcpweir_policies.shields import problems as of_shields
from mcpweir_policies.tool_schema import ToolSchema

_Pattern = tuple[Kind, str, bool]  # the last says whether it is broad
_PINNED_KINDS: tuple[Kind, ...] = ("tools", "prompts")
_PATH = r"(?<![\w.])args((?:\.\w+\b(?!\()|\['\w+'\])+)"
_USE = re.compile(rf"{_PATH}|'(\w+)'\s+in\s+args\b(?![.\[])")
_LITERAL = r"'\w*'|-?[0-9][0-9.]*|true\b|false\b"
_COMPARISON = re.compile(rf"{_PATH}\s*(?:[=!<>]=|[<>])\s*({_LITERAL})(?!\s*[.+*/-])")


class CheckedServer(NamedTuple):
    pins: ServerPins | None
    scopes: Collection[str] | None  # None if they are not known
    is_at_a_url: bool = False


@dataclass
class Report:
    problems: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


class _Found(NamedTuple):
    definitions: dict[str, Json]
    schemas: dict[str, ToolSchema]


class _Use(NamedTuple):
    key: Location
    path: tuple[str, ...]
    is_guarded: bool  # whether the selector copes with its absence


def check(source: YamlFile, servers: Mapping[str, CheckedServer]) -> Report:
    report = Report()
    file = source.parse(PolicyFile)
    fitting = _fitting(file, servers)
    for location, selector in file.selectors():
        for key, problem in _problems(selector, servers, fitting):
            report.problems.append(str(source.error((*location, *key), problem)))
    pinned = {name: server.pins.tools for name, server in servers.items() if server.pins}
    at_urls = [name for name, server in servers.items() if server.is_at_a_url]
    for location, problem in (
        *of_shields.unguarded(file, pinned),
        *of_shields.without_process(file, at_urls),
    ):
        report.problems.append(str(source.error(location, problem)))
    report.skipped += [
        f"{name} is not pinned, so its tools and arguments were not checked. Run `mcpweir pin`."
        for name, server in servers.items()
        if server.pins is None
    ]
    return report


def _fitting(file: PolicyFile, servers: Mapping[str, CheckedServer]) -> dict[_Pattern, _Found]:
    """For each pattern, the pinned definitions that it names."""
    fitting = {
        (_kind_under(key), pattern, selector.restricts): _Found({}, {})
        for _, selector in file.selectors()
        for key, _, pattern in selector.named()
        if key != "resources"
    }
    index: PatternIndex[_Found] = PatternIndex()
    for (kind, pattern, is_broad), found in fitting.items():
        index.add(found, iter([(kind, 0, pattern)]), is_broad=is_broad)
    for server, kind in itertools.product(servers, _PINNED_KINDS):
        for listed in _pinned(servers[server], kind):
            full, schema = f"{server}/{listed['name']}", None
            for found in index.find(server, kind, listed["name"]):
                found.definitions[full] = listed
                found.schemas[visible(full, 100)] = schema = schema or _schema_of(kind, listed)
    return fitting


def _kind_under(key: str) -> Kind:
    return "prompts" if key == "prompts" else "tools"


def _pinned(server: CheckedServer, kind: Kind) -> list[Json]:
    return getattr(server.pins, kind) if server.pins else []


def _problems(
    selector: Selector, servers: Mapping[str, CheckedServer], fitting: dict[_Pattern, _Found]
) -> Iterator[tuple[Location, str]]:
    schemas: dict[str, ToolSchema] = {}
    definitions: dict[str, Json] = {}
    named_servers: set[str] = set()
    for key, index, pattern in selector.named():
        if problem := unknown_server(pattern, servers):
            yield (key, index), problem
            continue
        named = {name for name in servers if glob(pattern.partition("/")[0], ignore_case=True).match(name)}
        named_servers |= named
        if key == "resources":
            continue
        found = fitting[kind := _kind_under(key), pattern, selector.restricts]
        if not (found.definitions or pattern.endswith("/*")) and all(servers[name].pins for name in named):
            known = {f"{name}/{each['name']}" for name in named for each in _pinned(servers[name], kind)}
            hint = (
                nearest(pattern, [visible(name, 100) for name in sorted(known)]) if len(known) < 1000 else ""
            )
            yield (
                (key, index),
                f"no pinned {'prompt' if key == 'prompts' else 'tool'} is called '{pattern}'. {hint}",
            )
        if key != "written_by":
            schemas |= found.schemas
            definitions |= found.definitions
            for listed in found.definitions.values():
                yield from of_shields.absent_from_result(selector, listed)

    is_complete = all(servers[name].pins for name in named_servers)
    yield from _argument_problems(selector, schemas, is_complete)
    yield from absent_fields(selector, definitions if is_complete else {})
    for scope in (selector.scopes or ()) if isinstance(selector, Rule) else ():
        for name in sorted(named_servers):
            if (declared := servers[name].scopes) is not None and scope not in declared:
                yield ("scopes",), f"'{scope}' is not a scope of {name}, so no token can have it."


def _argument_problems(
    selector: Selector, schemas: dict[str, ToolSchema], is_complete: bool
) -> Iterator[tuple[Location, str]]:
    for use in dict.fromkeys(_uses(selector)):
        lacking, name = (
            [tool for tool, schema in schemas.items() if schema.forms_of(use.path) == []],
            ".".join(use.path),
        )
        if lacking and len(lacking) == len(schemas) and is_complete:
            siblings = (schema.forms_of(use.path[:-1]) or () for schema in schemas.values())
            known = sorted(
                {
                    visible(key, 100)
                    for forms in siblings
                    for form in forms
                    for key in form.get("properties", ())
                }
            )
            yield use.key, f"{lacking[0]} has no argument '{name}'. {nearest(use.path[-1], known)}"
        elif lacking and not use.is_guarded:
            yield (
                use.key,
                f"{lacking[0]} has no argument '{name}', so its calls are denied. Test has(args.{name}).",
            )
    for written, literal in _COMPARISON.findall(selector.when.code) if selector.when else ():
        path = _keys(written)
        described = [schema.forms_of(path) for schema in schemas.values()]
        if any(described) and not any(forms is None or _may_equal(forms, literal) for forms in described):
            yield ("when",), f"the schema of '{'.'.join(path)}' allows no such value as it is compared with."


def _uses(selector: Selector) -> Iterator[_Use]:
    expressions: dict[str, Expression | None] = {"when": selector.when}
    expressions["sum"] = selector.sum if isinstance(selector, Limit) else None
    guards = " ".join(each.code for each in expressions.values() if each)
    for key, expression in expressions.items():
        for written, tested in _USE.findall(expression.code) if expression else ():
            path = (tested,) if tested else _keys(written)
            guard = rf"has\(\s*args\.{path[0]}\b|'{path[0]}'\s+in\s+args|(?<![\w.])(tool|server)\b"
            yield _Use((key,), path, bool(re.search(guard, guards)))
    yield from (_Use(key, path, True) for key, path in of_shields.arguments_named(selector))
    if isinstance(selector, Destination | Restore):
        for key in ("arguments", "links_in"):
            for index, text in enumerate(getattr(selector, key, None) or ()):
                yield _Use((key, index), tuple(filter(None, text.partition("*")[0].split("."))), True)


def _keys(written: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", written))


def _may_equal(forms: list[Json], literal: str) -> bool:
    is_text = literal.startswith("'")
    kinds = {"string"} if is_text else {"boolean"} if literal in ("true", "false") else {"integer", "number"}
    typed = [form for form in forms if "type" in form]
    fitting = [form for form in typed if any(kind in json.dumps(form["type"]) for kind in kinds)]
    word = literal.strip("'") if is_text else ""  # empty for any text but a single word
    return not typed or any(not word or word in form.get("enum", [word]) for form in fitting)


def _schema_of(key: str, listed: Json) -> ToolSchema:
    if key != "prompts":
        return Definition(listed).schema
    arguments = listed.get("arguments") or ()
    names = [each.get("name") for each in arguments if isinstance(each, dict)]
    return ToolSchema({"type": "object", "properties": {str(name): {"type": "string"} for name in names}})
