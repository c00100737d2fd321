"""What a sandboxed server may reach beyond its own installation."""

import os
import shutil
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mcpweir_core.errors import OperatorError

_MAX_LINKS = 40  # as the kernel


class Wording(NamedTuple):
    """How the user writes each grant."""

    read: str
    write: str
    network: str
    off: str


IN_CONFIG = Wording(
    "`sandbox: {read: [PATH]}`",
    "`sandbox: {write: [PATH]}`",
    "`sandbox: {network: true}`",
    "`sandbox: false`",
)
AS_OPTIONS = Wording("--allow-read PATH", "--allow-write PATH", "--allow-network", "--no-sandbox")


@dataclass(frozen=True)
class Sandbox:
    """Paths are absolute. No grant uncovers the `hidden` ones, which are mcpweir's own."""

    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    network: bool = False
    hidden: tuple[Path, ...] = ()
    wording: Wording = AS_OPTIONS
    written_by_others: tuple[Path, ...] = ()

    def check(self) -> None:
        for path in (*self.read, *self.write):
            if not os.path.exists(path):  # noqa: PTH110
                raise OperatorError(f"{path} is granted, but does not exist. Make it, or remove the grant.")
            if own := covering(real(path), map(real, self.hidden)):
                raise OperatorError(f"{path} cannot be granted, since {own} is mcpweir's own.")
            if covering(real(path), (Path("/proc"), Path("/dev"))) or real(path) == Path("/"):
                raise OperatorError(f"{path} cannot be granted. Name the folders that the server needs.")
        for folder in map(real, self.write):
            # Whoever writes to a folder can rename and replace what is in it, so nothing there is safe.
            for own in (each for each in (*self.hidden, *_own_programs()) if _passes_through(each, folder)):
                raise OperatorError(
                    f"{folder} cannot be granted for writing, since it holds {own}. Grant one beside that."
                )
            for path in (each for each in self.read if _passes_through(each, folder)):
                raise OperatorError(
                    f"{path} cannot be read-only, since {folder} is granted for writing. Keep them apart."
                )
        for folder in map(real, (*self.write, *self.written_by_others)):
            for path in (each for each in (*self.read, *self.write) if _passes_through(each, folder)):
                raise OperatorError(
                    f"{path} cannot be granted, since a server that writes to {folder} could put a link "
                    "in its place. Grant that whole folder, or keep them apart."
                )


def _own_programs() -> Iterator[Path]:
    """They run outside the sandbox."""
    for name in ("stdlib", "purelib", "scripts"):
        yield Path(sysconfig.get_path(name), "*")
    yield Path(__file__)
    yield from map(Path, filter(None, [shutil.which("bwrap")]))


def _passes_through(path: Path, folder: Path) -> bool:
    return any(folder in step.parents for step, _ in way_to(path))


def way_to(path: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each place that the kernel passes, and what it says if it is a link."""
    reached, ahead, links = Path("/"), list(reversed(path.parts)), 0
    while ahead and links < _MAX_LINKS:
        name = ahead.pop()
        step = reached.parent if name == ".." else reached / name
        if os.path.islink(step):  # noqa: PTH114
            yield step, (target := step.readlink())
            ahead += reversed(target.parts)
            links += 1
            if not ahead:  # it names its own folder
                yield reached, None
        else:
            yield (reached := step), None


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not raise at a loop of links."""
    return Path(os.path.realpath(path))


def covering(path: Path, folders: Iterable[Path]) -> Path | None:
    """The one of the folders that is the path, or holds it."""
    return next((each for each in folders if path.parts[: len(each.parts)] == each.parts), None)
