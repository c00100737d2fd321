"""Whether a path is in a folder, however a server and its file system read it."""

import posixpath
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

MAX_PATH_LENGTH = 4096
_MAX_READINGS = 128
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_PILED_MARKS = re.compile(r"[^\w\x00-\x7f]{64}")  # normalizing a run of accents takes quadratic time
_INVISIBLE = re.compile(r"[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")  # HFS+ ignores these
_STREAM_OR_DEVICE = re.compile(r":|/(con|prn|aux|nul|com\d|lpt\d|conin\$|conout\$) *(?![^./])")
_SHORT_NAME = re.compile(r"~\d")  # PROGRA~1


def in_folder(path: str, folder: str) -> bool:
    """Lexical, so symbolic links are not seen. The folder itself counts."""
    if bool(_DRIVE.match(path)) != bool(_DRIVE.match(folder)):
        raise ValueError("the path and the folder must both be absolute, and both on a drive or neither")
    seen = {(path, folder)}
    waiting = [(path, folder)]
    answer = _contains(path, folder)
    while waiting:
        for reading in set(_rereadings(*waiting.pop())) - seen:
            if _contains(*reading) != answer:
                raise ValueError("servers could disagree on whether the path is in the folder")
            seen.add(reading)
            waiting.append(reading)
        if len(seen) > _MAX_READINGS:
            raise ValueError(f"the path can be read in more than {_MAX_READINGS} ways")
    return answer


def _rereadings(path: str, folder: str) -> Iterator[tuple[str, str]]:
    # A server rewrites only its argument, but a file system's rules hold for the folder too.
    yield unquote(path), folder
    yield path.rstrip(), folder
    yield path.rstrip("'\"`"), folder
    for read in (
        lambda text: text.replace("\\", "/"),
        lambda text: text.upper().casefold(),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: unicodedata.normalize("NFKD", text),
        lambda text: _INVISIBLE.sub("", text),
        _without_final_dots_and_spaces,
    ):
        yield read(path), read(folder)


def _without_final_dots_and_spaces(path: str) -> str:
    """As Windows reads each name."""
    names = (name.rstrip(" ") for name in path.split("/"))
    return "/".join(name if name == ".." else name.rstrip(". ") for name in names)


def _contains(path: str, folder: str) -> bool:
    names, folder_names = _names(path), _names(folder)
    for name, folder_name in zip(names, folder_names, strict=False):
        if name != folder_name:
            if _DRIVE.match(path) and _SHORT_NAME.search(f"{name}/{folder_name}"):
                raise ValueError("a Windows short name could stand for any name")
            return False
    return len(names) >= len(folder_names)


def _names(path: str) -> list[str]:
    if len(path) > MAX_PATH_LENGTH:
        raise ValueError(f"a path is limited to {MAX_PATH_LENGTH} characters")
    if _CONTROL.search(path) or _PILED_MARKS.search(path):
        raise ValueError("the path has a control character, or 64 accents or symbols in a row")
    drive = ""
    if _DRIVE.match(path):
        path = path.encode().lower().decode().replace("\\", "/")  # only ASCII case is sure to be ignored
        drive, path = path[:2], path[2:]
        if _STREAM_OR_DEVICE.search(path):
            raise ValueError("the path names a Windows stream or device")
    if not path.startswith("/"):
        raise ValueError("the path and the folder must be absolute")
    return [drive, *filter(None, posixpath.normpath(path).split("/"))]
