"""Make a stranger's text safe to show."""

import json
import re
import unicodedata

_MAX_INDENTED_LENGTH = 20_000
# Letters, marks and symbols that are drawn as nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def visible(text: str, limit: int) -> str:
    """One line, without the control and format characters that move a cursor or reorder letters."""
    kept = " ".join(text[: limit * 4].split())
    if not kept.isprintable():
        kept = "".join(each for each in kept if not unicodedata.category(each).startswith("C"))
    return kept if len(kept) <= limit else kept[: limit - 1] + "…"


def exact(value: object, *, always_indent: bool = False) -> str:
    """JSON with nothing left out, in which every invisible character is written as an escape."""
    text = json.dumps(value, ensure_ascii=False)
    if always_indent or len(text) <= _MAX_INDENTED_LENGTH:  # indenting can multiply a stranger's text by 60
        text = json.dumps(value, indent=2, ensure_ascii=False)
    return escaped(text)


def escaped(text: str) -> str:
    """With each invisible character but the line break written as its JSON escape."""
    hidden = {each for each in set(text) - {"\n"} if not each.isprintable() or _BLANK.match(each)}
    return text.translate({ord(each): json.dumps(each)[1:-1] for each in hidden}) if hidden else text
