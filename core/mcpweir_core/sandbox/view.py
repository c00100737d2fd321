"""The files that a sandbox shows. Each stands at its real path, with the links that lead to it."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mcpweir_core.errors import OperatorError
from mcpweir_core.sandbox.grants import covering, real, way_to

MAX_PATHS = 1000  # bubblewrap reads the table of mounts again for each


class View:
    def __init__(self, hidden: Iterable[Path], written_by_others: Iterable[Path] = ()) -> None:
        self._written_by_others = set(map(real, written_by_others))
        # Both a link and its target, so that neither name shows.
        self._hidden = {path for each in hidden for path in (real(each), real(each.parent) / each.name)}
        self._holders = {folder for each in self._hidden for folder in each.parents}
        self._read: set[Path] = set()
        self._write: set[Path] = set()
        self._links: dict[Path, str] = {}

    def show(self, path: Path) -> None:
        target = self.lead_to(path)
        if os.path.exists(target) and not self.hides(target):  # noqa: PTH110
            self._read.add(target)

    def show_part(self, path: Path) -> None:
        """A link is shown but not followed. Whoever wrote the server could point it anywhere."""
        place = self.lead_to(path.parent) / path.name
        if os.path.islink(place):  # noqa: PTH114
            self._links[place] = str(place.readlink())
        else:
            self.show(place)

    def show_writable(self, path: Path) -> None:
        self._write.add(self.lead_to(path))

    def lead_to(self, path: Path, *, follows_any_link: bool = False) -> Path:
        """Return the real path, and keep the links on the way. One that the server can change ends it."""
        step = Path("/")
        for step, target in way_to(path):
            if target is not None:
                if _is_within(step, self._write) and not follows_any_link:
                    break
                self._links[step] = str(target)
        return step

    def is_changeable(self, path: Path) -> bool:
        """The server may have written it in an earlier run, so what it says must not widen this one."""
        return _is_within(self.lead_to(path), self._write)

    def hides(self, path: Path) -> bool:
        return covering(path, self._hidden) is not None

    def shows(self, path: Path) -> bool:
        return self.is_writable(path) or _is_within(real(path), self._read)

    def is_writable(self, path: Path) -> bool:
        return _is_within(real(path), self._write)

    def mounts(self) -> list[tuple[str, str, Path]]:
        """Each as bubblewrap's option, its source and its place."""
        # Nothing is mounted within a writable folder, where the server could put a link in the way.
        written = {each for each in self._write if not _is_within(each.parent, self._write)}
        outermost = [each for each in self._read if not _is_within(each.parent, self._read)]
        read = {part for each in outermost for part in self._parts(each) if not _is_within(part, written)}
        mounted = read | written
        links = {place: to for place, to in self._links.items() if not _is_within(place, mounted)}
        for path in sorted(
            each for each in (*read, *links) if _is_within(each.parent, self._written_by_others)
        ):
            raise OperatorError(f"It needs {path}, which another server may change. Install it elsewhere.")
        if len(mounted) + len(links) > MAX_PATHS:
            raise OperatorError(
                f"The sandbox would hold more than its limit of {MAX_PATHS} separate paths. "
                "Give the server a folder of its own, apart from mcpweir's files."
            )
        return [
            *(("--ro-bind-try", str(each), each) for each in sorted(read)),
            *(("--bind", str(each), each) for each in sorted(written)),
            *(("--symlink", to, place) for place, to in sorted(links.items())),
        ]

    def _parts(self, path: Path) -> Iterator[Path]:
        """A folder with something hidden is rebuilt without it. A mask would fall off a replaced file."""
        if path not in self._holders:
            yield path
            return
        # Also a database's journals, and what editors keep beside a file.
        names = "|".join(re.escape(each.name) for each in self._hidden if each.parent == path and each.suffix)
        for entry in entries_of(path):
            if entry in self._hidden or (
                names and re.fullmatch(rf"[.#]?(?:{names})(?:[-.~#].*)?", entry.name)
            ):
                continue
            if entry.is_symlink():
                self._links[entry] = str(entry.readlink())
            else:
                yield from self._parts(entry)


def entries_of(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(folder.iterdir())
    return []


def text_of(path: Path, limit: int = 1 << 20) -> str:
    with contextlib.suppress(OSError):
        if path.is_file():  # a pipe would never end
            with path.open("rb") as file:
                return file.read(limit).decode(errors="replace")
    return ""


def _is_within(path: Path, folders: set[Path]) -> bool:
    return path in folders or not folders.isdisjoint(path.parents)
