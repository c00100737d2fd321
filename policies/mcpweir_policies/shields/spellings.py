"""When two values are the same handle."""

import contextlib
import posixpath
import unicodedata
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from mcpweir_policies.fields import found_at

KEY = "$key"  # as the last part of a path, the keys of an object
NOT_A_HANDLE = ""  # nobody owns it


def handle_of(value: Any) -> str:
    """7, 7.0 and "7" are one handle. Any other spelling is another, which its sender does not own."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    text = str(value) if type(value) in (str, int) else NOT_A_HANDLE
    is_text = text == text.encode(errors="replace").decode()
    return text if is_text else NOT_A_HANDLE


def handles_at(value: Any, path: str, *, is_broad: bool) -> Iterator[str]:
    above, _, last = path.rpartition(".")
    if last != KEY:
        return map(handle_of, found_at(value, path, is_broad=is_broad))
    holders = found_at(value, above or ".", is_broad=is_broad)
    return (handle_of(key) for each in holders for key in (each if isinstance(each, dict) else [None]))


def family_of(name: str) -> str:
    """The same for names that a server may take for one: by case, accents, spaces, as numbers or as paths."""
    text = _plain(name)
    with contextlib.suppress(ValueError):
        if abs(number := float(text)) < 2**53:
            return str(number + 0.0)
    return posixpath.normpath("/" + text.lstrip("/"))


def leaves_its_folder(name: str) -> bool:
    """`../notes/plan` may be `plan`, and nothing here knows what the folder is called."""
    return posixpath.normpath(_plain(name).lstrip("/")).partition("/")[0] == ".."


def _plain(name: str) -> str:
    text = unicodedata.normalize("NFKD", unquote(name).partition("\0")[0]).upper().casefold()
    text = text.translate({ord(each): None for each in set(text) if unicodedata.category(each)[0] in "CMZ"})
    return text.replace("\\", "/")
