"""Parse a JSON, JSONC or TOML file. No error quotes the file, since any line may hold a secret."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jsonyx
from jsonyx import allow

from mcpweir_core.errors import OperatorError
from mcpweir_core.files import read_limited_file
from mcpweir_core.pasted import cause_in_line
from mcpweir_scanners.configs.keys import KeyPath, descendants, folded
from mcpweir_scanners.configs.lines import Lines
from mcpweir_scanners.configs.places import is_settings_name

MAX_DEPTH = 64
# A client that cuts its history in the middle of an emoji writes half a surrogate pair.
_JSONC = allow.COMMENTS | allow.TRAILING_COMMA | allow.SURROGATES
_TOML_LINE = re.compile(r"\(at line (\d+), column \d+\)$")
_TOML_REPEAT = re.compile(r"Cannot (overwrite|declare|redefine|mutate)|Duplicate")
_BEARS_ON_SERVERS = re.compile(r"mcp|server|approv|allow|permission|agent|assistant|projects|inputs")


class Document(dict[str, Any]):
    """A top-level object that keeps its text, so that lines are found without a second read."""

    text = ""
    is_toml = False


def lines_in(document: Any, roots: Collection[KeyPath]) -> Lines:
    source = document if isinstance(document, Document) else Document()
    return Lines(source.text, source.is_toml, roots)


def read_document(path: Path) -> Any:
    text = _read_text(path)
    if text.startswith("```"):
        raise OperatorError(f"{path}:1: starts with a Markdown code fence. Remove it and the one at the end.")
    is_toml = path.suffix.lower() == ".toml"
    try:
        value = _parse_toml(path, text) if is_toml else _parse_json(path, text)
    except RecursionError:
        raise OperatorError(f"{path}: is nested too deeply.") from None
    except ValueError:
        raise OperatorError(f"{path}: holds a number that is too long.") from None
    if _is_too_deep(value):
        raise OperatorError(f"{path}: nesting exceeds the limit of {MAX_DEPTH} levels.")
    if not isinstance(value, dict):
        return value
    document = Document(value)
    document.text, document.is_toml = text, is_toml
    return document


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        members = (
            each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)
        )
        level = [item for each in members for item in each if type(item) in (dict, list)]
    return bool(level)


def _read_text(path: Path) -> str:
    content = read_limited_file(path)
    try:
        text = content.decode(jsonyx.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise OperatorError(f"{path}:{line}: is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse_toml(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = found[1] if (found := _TOML_LINE.search(str(error))) else text.count("\n") + 1
        # Some of tomllib's messages go on to quote a key or a character.
        cause = "Duplicate key" if _TOML_REPEAT.match(str(error)) else re.split(r" [('\"]", str(error))[0]
        raise OperatorError(f"{path}:{line}: is not TOML: {cause_in_line(text, int(line), cause)}.") from None


def _parse_json(path: Path, text: str) -> Any:
    repeats: list[tuple[dict[str, Any], list[str]]] = []

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built = dict(pairs)
        if len(built) < len(pairs):
            repeats.append((built, [key for key, value in pairs if built[key] != value]))
        return built

    try:
        value = jsonyx.loads(text, allow=_JSONC, cache_keys=True, hooks={"object": build})
    except jsonyx.JSONSyntaxError as error:
        if is_settings_name(path) and not re.sub(r"//.*", "", text).strip():
            return {}  # editors create these empty
        cause = cause_in_line(text, error.lineno or 1, error.msg) if text.strip() else "It is empty"
        raise OperatorError(f"{path}:{error.lineno}: is not JSON: {cause}.") from None
    if repeats and not _is_too_deep(value):
        _refuse_repeats(path, text, value, {id(holder): keys for holder, keys in repeats})
    return value


def _refuse_repeats(path: Path, text: str, value: Any, repeats: dict[int, list[str]]) -> None:
    """Programs differ on which of two values counts. An editor's font size may be set twice, though."""
    lenient = is_settings_name(path)
    for holder_path, holder in descendants(value):
        for key in repeats.get(id(holder), ()):
            repeated = (*holder_path, key)
            if not lenient or any(_BEARS_ON_SERVERS.search(folded(each)) for each in repeated):
                lines = Lines(text, False, [holder_path]).every(repeated)
                raise OperatorError(
                    f"{path}:{lines[-1]}: duplicate key: line {lines[0]} gives it another value. Keep one."
                )
