"""A draft as commented YAML. A server's words stay text in it, and a file that someone wrote stays whole."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mcpweir_core.encoding import digest
from mcpweir_core.errors import OperatorError
from mcpweir_core.files import read_limited_file, replace_file
from mcpweir_core.text import visible
from mcpweir_fuzz.proofs import Case
from mcpweir_fuzz.shielding.draft import Draft, Entry, Remark, Section

_WIDTH = 110
_SEAL = "# Unless it is edited, --emit-policy may replace this file: "
_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)$)[A-Za-z_$][\w$./-]*", re.ASCII)
_SHIELDS: tuple[Section, ...] = ("handles", "input", "one_at_a_time")


def check_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise OperatorError(f"--emit-policy: {path.parent} is no folder.")
    if not (path.exists() or path.is_symlink()):
        return
    is_file = path.is_file() and not path.is_symlink()
    content = read_limited_file(path).decode(errors="replace") if is_file else "?"
    body, _, seal = content.rpartition(_SEAL)
    if content.strip() and seal.strip() != _seal_of(body):
        raise OperatorError(
            f"--emit-policy: {path} was written or edited by someone, so it is not replaced. "
            "Name a new file, and merge the two."
        )


def save(path: Path, text: str) -> None:
    check_replaceable(path)
    replace_file(path, f"{text}{_SEAL}{_seal_of(text)}")


def as_yaml(draft: Draft, opening: Sequence[str]) -> str:
    lines = [line for paragraph in (*opening, *draft.notes) for line in _comment(paragraph, 0)]
    lines += _remarks("No shield closes these findings:", draft.open)
    lines += _remarks(
        "The gateway closes these by itself, if nothing else can reach the server:", draft.built_in
    )
    rules = [line for entry in draft.of("rules") for line in _entry(entry, 2)]
    lines += ["version: 1", "", "rules:" if rules else "rules: []", *rules]
    sections = {name: entries for name in _SHIELDS if (entries := list(draft.of(name)))}
    lines += ["", "shields:"] if sections else []
    for name, entries in sections.items():
        lines += [f"  {name}:", *(line for entry in entries for line in _entry(entry, 4))]
    return "\n".join(lines) + "\n\n"


def _remarks(heading: str, remarks: Sequence[Remark]) -> Iterator[str]:
    yield from ("#", f"# {heading}") if remarks else ()
    for case, text in remarks:
        yield from _comment(f"{_named(case)} {text}", 0, bullet="- ")


def _named(case: Case) -> str:
    return f"{case.check.rule.id}: {visible(case.proof.message, 200)}"


def _entry(entry: Entry, indent: int) -> Iterator[str]:
    yield from _comment(entry.comment, indent)
    for case in entry.closes:
        yield from _comment(f"Closes {_named(case)}", indent, bullet="- ")
    yield from _item(entry.keys, indent)


def _comment(text: str, indent: int, bullet: str = "") -> list[str]:
    start = f"{' ' * indent}# "
    more = start + " " * len(bullet)
    return textwrap.wrap(visible(text, 2000), _WIDTH, initial_indent=start + bullet, subsequent_indent=more)


def _item(value: Any, indent: int) -> Iterator[str]:
    if not (isinstance(value, dict) and value):
        yield f"{' ' * indent}- {_flow(value)}"
        return
    first, *rest = _members(value, indent + 2)
    yield from (f"{' ' * indent}- {first.lstrip()}", *rest)


def _members(value: dict[str, Any], indent: int) -> Iterator[str]:
    for key, each in value.items():
        start = f"{' ' * indent}{_flow(key)}:"
        line = f"{start} {_flow(each)}"
        is_list_of_entries = isinstance(each, list) and any(isinstance(one, dict) for one in each)
        if not (each and isinstance(each, dict | list)) or (len(line) <= _WIDTH and not is_list_of_entries):
            yield line
        elif isinstance(each, dict):
            yield from (start, *_members(each, indent + 2))
        else:
            yield from (start, *(line for one in each for line in _item(one, indent + 2)))


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    # YAML reads JSON's escapes, but not its surrogate pairs.
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def _seal_of(body: str) -> str:
    return digest(body)[:16]
