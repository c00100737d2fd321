"""What a sandboxed server may reach beyond its own installation."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mcpweir_core.errors import OperatorError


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
            for own in (each for each in self.hidden if folder in (*real(each).parents, *each.parents)):
                raise OperatorError(
                    f"{folder} cannot be granted for writing, since it holds {own}. Grant one beside that."
                )
            for path in (each for each in self.read if folder in real(each).parents):
                raise OperatorError(
                    f"{path} cannot be read-only, since {folder} is granted for writing. Keep them apart."
                )


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not raise at a loop of links."""
    return Path(os.path.realpath(path))


def covering(path: Path, folders: Iterable[Path]) -> Path | None:
    """The one of the folders that is the path, or holds it."""
    return next((each for each in folders if path.parts[: len(each.parts)] == each.parts), None)
