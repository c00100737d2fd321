"""Take other users' entries out of a result. Nothing gets through that the policy does not account for."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcpweir_core.wire.messages import Json
from mcpweir_policies.patterns import glob
from mcpweir_policies.shields import results, templates
from mcpweir_policies.shields.section import Lists
from mcpweir_policies.shields.spellings import KEY, handle_of

Handle = tuple[str, str]  # its kind, and its text

NOTHING = "No entries."
UNREADABLE = "The server's answer was withheld, since it could not be checked for other users' entries."

_GONE: Any = object()
_ENTRY_BREAKS = {
    "line": re.compile(r"\n"),
    "indented": re.compile(r"\n(?![ \t])"),
    "paragraph": re.compile(r"\n[ \t=-]*\n"),
}
_ENVELOPE = ("resultType", "isError", "ttlMs")
_BLOCK_KEYS = ("type", "role", "uri", "mimeType")
_BLANKS: dict[type, Any] = {str: "", int: 0, float: 0, bool: False}


class UnreadableError(Exception):
    pass


@dataclass
class _Place:
    """What the policy says of one place in a document."""

    below: dict[str, "_Place"] = field(default_factory=dict)
    kinds: list[str] = field(default_factory=list)  # of the handle that stands here
    has_handles: bool = False  # here or below
    is_kept: bool = False
    is_count: bool = False

    def at(self, path: str, *, has_handles: bool = False) -> "_Place":
        place = self
        for key in [] if path == "." else path.split("."):
            place.has_handles |= has_handles
            place = place.below.setdefault(key, _Place())
        place.has_handles |= has_handles
        return place


class Sieve:
    def __init__(self, parts: Sequence[Lists], is_visible: Callable[[Handle], bool]) -> None:
        self._is_visible = is_visible
        self._root = _Place()
        self._lines = [(part.label, each) for part in parts for each in part.lines or ()]
        self._entry = next((part.entry for part in parts if part.lines), "line")
        self._kept_lines = _globs(line for part in parts for line in part.keep_lines)
        self._empty_lines = _globs(line for part in parts for line in part.empty)
        self._keeps_fields = any(part.keep for part in parts)
        self._has_shown = self._is_empty = False
        self._entries = 0
        self._counts: list[tuple[Json, str]] = []
        for part in parts:
            for path in part.at or ():
                self._root.at(path, has_handles=True).kinds.append(part.label)
            for path in part.keep or ():
                self._root.at(path).is_kept = True
            for path in part.counts or ():
                self._root.at(path).is_count = True

    def result(self, result: Json) -> Json:
        """Each copy is filtered or made anew. Raises if there is none that can be read."""
        sifted = {key: result[key] for key in _ENVELOPE if key in result}
        sifted |= {"cacheScope": "private"} if "cacheScope" in result else {}
        key = next((each for each in results.BLOCK_LISTS if each in result), "content")
        structured, wrapped = result.get("structuredContent"), results.wrapped_text(result)
        self._has_shown = self._is_empty = False
        if result.get("isError"):
            if not self.is_harmless("\n".join(results.texts_of(result))):
                raise UnreadableError
            return sifted | {key: [_text_block(text) for text in results.texts_of(result)]}
        if wrapped is not None:
            text = self._text(wrapped)
            text = NOTHING if self._shows_nothing or not text else text
            return sifted | {key: [_text_block(text)], "structuredContent": {"result": text}}
        if structured is not None:
            if not self._root.has_handles:
                raise UnreadableError
            if (document := self._document(structured)) is _GONE:
                return sifted | results.refusal(NOTHING)  # no result could fit its outputSchema
            return sifted | {key: [_text_block(_dumped(document))], "structuredContent": document}
        blocks = [each for block in results.blocks_of(result) if (each := self._block(block))]
        blocks = [] if self._shows_nothing else blocks
        return sifted | {key: blocks or ([_text_block(NOTHING)] if key == "content" else [])}

    def is_harmless(self, text: str) -> bool:
        return _is_made_of(self._kept_lines, text)

    @property
    def _shows_nothing(self) -> bool:
        """Then a heading that is left over would tell a searcher that another user's entry has matched."""
        return self._is_empty and not self._has_shown

    def _block(self, block: Json) -> Json | None:
        holder = results.text_holder(block)
        if "text" not in holder:
            kinds, uri = self._root.below.get(results.LINK, _Place()).kinds, holder.get("uri")
            is_shown = bool(kinds) and self._shows(kinds, uri)
            self._has_shown |= is_shown
            self._is_empty |= bool(kinds)
            return block if is_shown else None
        if not (text := self._text(str(holder["text"]))):
            return None
        if "role" in block:
            return {"role": block["role"], "content": _text_block(text)}
        if "type" in block:
            return _text_block(text)
        return {key: block[key] for key in _BLOCK_KEYS if key in block} | {"text": text}

    def _text(self, text: str) -> str:
        document = results.parsed(text) if self._root.has_handles else None
        if document is None and self._root.has_handles and not self._lines:
            document = results.embedded(text)
        if document is not None:
            sifted = self._document(document)
            self._has_shown |= self._entries > 0 or self._keeps_fields
            self._is_empty |= bool(self._empty_lines)
            return "" if sifted is _GONE else _dumped(sifted)
        if text.strip() and _is_made_of(self._empty_lines, text):
            self._is_empty = True
            return text if self.is_harmless(text) else ""
        return self._prose(text)

    def _prose(self, text: str) -> str:
        kept, is_known = [], not text.strip()
        for entry in entries_of(text, self._entry):
            found = [
                (kind, handle)
                for kind, template in self._lines
                for handle in handles_in_entry(template, entry, self._entry)
            ]
            is_own = bool(found) and all(map(self._is_visible, found))
            if is_own or self.is_harmless(entry):
                kept.append(entry)
                self._has_shown |= is_own
            else:
                self._is_empty |= bool(found)
            is_known |= bool(found or kept)
        if not is_known:
            raise UnreadableError
        return ("\n\n" if self._entry == "paragraph" else "\n").join(kept)

    def _document(self, document: Any) -> Any:
        self._entries, self._counts = 0, []
        sifted = self._sift(document, self._root, is_own=False)
        for holder, key in self._counts:
            holder[key] = self._entries
        return sifted

    def _sift(self, value: Any, place: _Place, *, is_own: bool, is_item: bool = False) -> Any:
        """`is_own` within an entry that the caller may see."""
        if not place.has_handles and (is_own or place.is_kept):
            return value
        if isinstance(value, list):
            items = (self._item(each, place, is_own) for each in value if place.has_handles)
            return [each for each in items if each is not _GONE]
        if isinstance(value, dict):
            return self._object(value, place, is_own, is_item)
        if place.kinds and value is not None:
            return value if self._shows(place.kinds, value) else _GONE
        return value if is_own else _BLANKS.get(type(value))

    def _item(self, value: Any, place: _Place, is_own: bool) -> Any:
        """An item with no handle of its own stays only for the sake of the entries within it."""
        before = self._entries
        sifted = self._sift(value, place, is_own=is_own, is_item=True)
        is_bare_handle = bool(place.kinds) and type(sifted) in (str, int)
        self._entries += is_bare_handle and not is_own
        is_entry = is_bare_handle or any(_anchors(value, place, is_deep=True))
        return sifted if (is_own and is_entry) or self._entries > before else _GONE

    def _object(self, value: Json, place: _Place, is_own: bool, is_item: bool) -> Any:
        if anchors := list(_anchors(value, place, is_deep=is_item)):
            if not all(self._shows(kinds, each) for kinds, each in anchors):
                return _GONE
            self._entries += not is_own
            is_own = True
        sifted: Json = {}
        for key, each in value.items():
            if key in place.below and key not in (KEY, "*"):
                below = self._sift(each, place.below[key], is_own=is_own)
                sifted[key] = None if below is _GONE else below
                self._counts += [(sifted, key)] if place.below[key].is_count and not is_own else []
            elif KEY in place.below:
                if self._shows(place.below[KEY].kinds, key):
                    self._entries += not is_own
                    sifted[key] = self._sift(each, place.below.get("*", _Place()), is_own=True)
            elif "*" in place.below and place.below["*"].has_handles:
                if (below := self._item(each, place.below["*"], is_own)) is not _GONE:
                    sifted[key] = below
            elif is_own or ("*" in place.below and place.below["*"].is_kept):
                sifted[key] = each
            else:  # the keys of an object that the policy says nothing about may be anyone's words
                sifted[key] = {} if isinstance(each, dict) else self._sift(each, _Place(), is_own=False)
        is_expected = is_own or not value or not place.below.keys().isdisjoint({KEY, "*", *value})
        if not is_expected and place is self._root and not is_item:
            raise UnreadableError
        return sifted if is_expected else {}

    def _shows(self, kinds: list[str], value: Any) -> bool:
        return all(self._is_visible((kind, handle_of(value))) for kind in kinds)


def handles_listed(parts: Sequence[Lists], result: Json) -> set[Handle]:
    """Those whose owners must be known to filter the result."""
    found: set[Handle] = set()

    def note(handle: Handle) -> bool:
        found.add(handle)
        return True

    Sieve(parts, note).result(result)
    return found


def entries_of(text: str, form: str) -> list[str]:
    """`form` is a value of the policy's `entry`."""
    return list(filter(str.strip, _ENTRY_BREAKS[form].split(text)))


def handles_in_entry(template: str, entry: str, form: str) -> list[str]:
    lines = entry.split("\n")[: 1 if form == "indented" else None]
    return [handle for line in lines for handle in templates.handles_in(template, line)]


def _anchors(value: Any, place: _Place, *, is_deep: bool) -> Iterator[tuple[list[str], Any]]:
    """The handles that say whose an object is: those of its own members, and not those in its lists."""
    for key, below in place.below.items() if isinstance(value, dict) else ():
        each = value.get(key) if key not in (KEY, "*") else None
        if isinstance(each, dict) and not below.kinds:
            yield from _anchors(each, below, is_deep=True) if is_deep else ()
        elif below.kinds and each is not None and not isinstance(each, list):
            yield below.kinds, each


def _globs(lines: Iterable[str]) -> list[re.Pattern[str]]:
    return [glob(line.strip(), ignore_case=False) for line in lines]


def _is_made_of(patterns: Sequence[re.Pattern[str]], text: str) -> bool:
    lines = filter(None, map(str.strip, text.split("\n")))
    return all(any(each.match(line) for each in patterns) for line in lines)


def _text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _dumped(document: Any) -> str:
    return json.dumps(document, ensure_ascii=False)
