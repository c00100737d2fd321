"""The format of the audit log's lines and files."""

import hashlib
import hmac
import re
from pathlib import Path
from typing import NamedTuple

FORMAT_VERSION = 1
HEADER_EVENT = "log.start"

_FILE_NAME = re.compile(r"(\d{8}T\d{6}Z-[0-9a-f]{8})\.(\d{12})\.jsonl")
_TAIL = b',"mac":"%b"}\n'
_TAIL_BYTES = len(_TAIL % bytes(64))


class Segment(NamedTuple):
    writer: str
    first_sequence: int
    path: Path


def segment_path(folder: Path, writer: str, first_sequence: int) -> Path:
    return folder / f"{writer}.{first_sequence:012d}.jsonl"


def segments_by_writer(folder: Path) -> dict[str, list[Segment]]:
    found: dict[str, list[Segment]] = {}
    for path in sorted(folder.glob("*.jsonl")):
        if name := _FILE_NAME.fullmatch(path.name):
            found.setdefault(name[1], []).append(Segment(name[1], int(name[2]), path))
    return found


def link(key: bytes, previous: bytes, record: bytes) -> tuple[bytes, bytes]:
    """A JSON object as a line that ends with its MAC, and that MAC, which also covers the one before."""
    mac = hashlib.blake2b(previous + record, key=key, digest_size=32).hexdigest().encode()
    return record[:-1] + _TAIL % mac, mac


def follow(key: bytes, previous: bytes, line: bytes) -> bytes | None:
    """The line's MAC, if it is the one that was written after `previous`."""
    expected, mac = link(key, previous, line[:-_TAIL_BYTES] + b"}")
    return mac if hmac.compare_digest(expected, line) else None
