"""Make a stranger's text safe to show."""

import json
import re
import unicodedata

_BEYOND_ASCII = re.compile(r"[^\n\x20-\x7e]")
# Letters, marks and symbols that are drawn as nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def visible(text: str, limit: int) -> str:
    """One line, without the control and format characters that move a cursor or reorder letters."""
    kept = "".join(
        character
        for character in " ".join(text[: limit * 4].split())
        if not unicodedata.category(character).startswith("C")
    )
    return kept if len(kept) <= limit else kept[: limit - 1] + "…"


def exact(value: object) -> str:
    """Indented JSON with nothing left out, in which every invisible character is written as an escape."""

    def shown(found: re.Match[str]) -> str:
        is_drawn = found[0].isprintable() and not _BLANK.match(found[0])
        return found[0] if is_drawn else json.dumps(found[0])[1:-1].replace("\x7f", "\\u007f")

    return _BEYOND_ASCII.sub(shown, json.dumps(value, indent=2, ensure_ascii=False))
