"""Make a stranger's text safe to show."""

import unicodedata


def visible(text: str, limit: int) -> str:
    """One line, without the control and format characters that move a cursor or reorder letters."""
    kept = "".join(
        character
        for character in " ".join(text[: limit * 4].split())
        if not unicodedata.category(character).startswith("C")
    )
    return kept if len(kept) <= limit else kept[: limit - 1] + "…"
