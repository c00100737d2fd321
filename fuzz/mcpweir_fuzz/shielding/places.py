"""Where a known value stands in a result, as a path or a template of the policy."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mcpweir_core.wire.messages import Json
from mcpweir_fuzz.canaries import CANARY
from mcpweir_fuzz.shielding.naming import path_of
from mcpweir_policies.shields import results
from mcpweir_policies.shields.spellings import KEY
from mcpweir_policies.shields.templates import check_template, handles_in

_VARYING = re.compile(r"[\w:.+/@-]*(?:[0-9]|(?i:zq[a-z]{8}))(?:[\w:.+/@-]*\w)?")
_GENERATED_KEY = re.compile(r"[0-9]|zq[a-z]{8}")
_MAX_DEPTH = 8
_MAX_LITERAL = 80
_MAX_OCCURRENCES = 3


class Leaf(NamedTuple):
    path: str
    value: Any
    holder: Any  # the nearest object around it


def leaves_of(document: Any, keys: tuple[str, ...] = (), holder: Any = None) -> Iterator[Leaf]:
    if isinstance(document, list):
        for item in document:
            yield from leaves_of(item, keys, item)
    elif isinstance(document, dict) and len(keys) < _MAX_DEPTH:
        is_map = all(_GENERATED_KEY.search(key) for key in document)
        for key, item in document.items():
            yield from leaves_of(key, (*keys, KEY), item) if is_map else ()
            yield from leaves_of(item, (*keys, "*" if is_map else key), document)
    elif path := path_of(keys):
        yield Leaf(path, document, holder)


def shown_documents(result: Json) -> list[Any]:
    """As the filter of a list reads them."""
    wrapped = results.wrapped_text(result)
    if wrapped is None and result.get("structuredContent") is not None:
        return [result["structuredContent"]]
    documents = (results.parsed(text) or results.embedded(text) for text in shown_texts(result))
    return [each for each in documents if each is not None]


def shown_texts(result: Json) -> list[str]:
    wrapped = results.wrapped_text(result)
    return results.texts_of(result) if wrapped is None else [wrapped]


def templates_for(text: str, handle: str) -> Iterator[str]:
    """Those that find the handle in this text, the most exact first."""
    occurrences = list(re.finditer(rf"(?<![^\W_]){re.escape(handle)}(?![^\W_])", text))
    for found in occurrences[:_MAX_OCCURRENCES]:
        literals = [each.replace("*", r"\*") for each in _VARYING.split(text[: found.start()])]
        last_line = literals[-1][max(literals[-1].rfind("\n"), 0) :]
        opening = re.match(r"[^\n]{0,30}", literals[0])
        heads = ["*".join(literals), f"{opening[0] if opening else ''}*{literals[-1]}", f"*{last_line}"]
        tail = text[found.end() : found.end() + 1].replace("*", r"\*")
        for template in (f"{head}{{}}{end}" for head in heads for end in ("", tail)):
            if _is_template(template) and handle in handles_in(template, text):
                yield template


def words_of_success(successes: Sequence[Json], failures: Iterable[Json]) -> str | None:
    """A piece of text that every success has, and no failure."""
    failed = list(failures)
    lines = [
        line
        for each in successes[:1]
        for text in results.texts_of(each)
        for line in re.split(r"\n|\\n", text)
    ]
    pieces = [piece.strip(" ,.:")[:_MAX_LITERAL] for line in lines[:20] for piece in _VARYING.split(line)]
    telling = [
        piece
        for piece in pieces
        if len(re.findall("[A-Za-z]", piece)) >= 2
        and all(results.says(each, piece) for each in successes)
        and not any(results.says(each, piece) for each in failed)
    ]
    return max(telling, key=lambda each: bool(re.search(r"(?i)ed\b|true|success", each)), default=None)


def canaries_in(value: object) -> set[str]:
    return set(CANARY.findall(str(value).lower()))


def _is_template(template: str) -> bool:
    try:
        return len(check_template(template)) <= 3 * _MAX_LITERAL
    except ValueError:
        return False
