"""Read the records of all writers as they are written."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from mcpweir_core.audit.reading import Record, record_in
from mcpweir_core.durations import DAY

POLL_SECONDS = 0.2


class Follower:
    def __init__(self, folder: Path, offsets: dict[str, int]) -> None:
        """`offsets` says how many bytes of each file have been read."""
        self.offsets = offsets
        self._folder = folder
        self._finished: set[str] = set()

    @classmethod
    def from_now(cls, folder: Path) -> Self:
        return cls(folder, {path.name: path.stat().st_size for path in folder.glob("*.jsonl")})

    def new_lines(self) -> Iterator[bytes]:
        """Whole ones, in order for each writer. A line counts as read once the next is asked for."""
        present = {name for name in os.listdir(self._folder) if name.endswith(".jsonl")}  # noqa: PTH208
        for pruned in self.offsets.keys() - present:
            del self.offsets[pruned]
        for name in sorted(present - self._finished):
            with contextlib.suppress(FileNotFoundError):
                status = (self._folder / name).stat()
                if status.st_size > self.offsets.get(name, 0):
                    yield from self._rest_of(name)
                if status.st_mtime < time.time() - 2 * DAY:  # no file is written to for so long
                    self._finished.add(name)

    def new_records(self) -> Iterator[Record]:
        """`log verify` reports a line that is none."""
        return filter(None, map(record_in, self.new_lines()))

    def _rest_of(self, name: str) -> Iterator[bytes]:
        with (self._folder / name).open("rb") as stream:
            offset = stream.seek(self.offsets.get(name, 0))
            for line in stream:
                if not line.endswith(b"\n"):
                    return
                if offset:  # the first line is the file's header
                    yield line
                self.offsets[name] = offset = offset + len(line)
