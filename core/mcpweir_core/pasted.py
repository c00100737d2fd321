"""What text picks up on its way through a web page, a chat or a word processor."""

import re
import unicodedata

ODD_SPACE = r"\xa0\u2000-\u200a\u202f\u205f\u3000"
INVISIBLE = r"\xad\u200b\u200e\u200f\u2060\ufeff"

_UNSEEN = re.compile(f"[{ODD_SPACE}{INVISIBLE}]")


def unseen_character(text: str) -> str | None:
    """A phrase that names the first character which looks like a space, or like nothing."""
    found = _UNSEEN.search(text)
    return found and f"the character U+{ord(found[0]):04X} ({unicodedata.name(found[0]).lower()})"


def cause_in_line(text: str, number: int, otherwise: str) -> str:
    """For a line that a parser has refused."""
    line = "".join(text.split("\n", number)[number - 1 : number])
    if line.startswith("```"):
        return "It holds a Markdown code fence. Remove it"
    character = unseen_character(line)
    return f"{otherwise}. The line holds {character}" if character else otherwise
