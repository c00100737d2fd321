"""A stdio server that is only being looked at gets folders that can be thrown away."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mcpweir_core.client.stdio import Program
from mcpweir_core.sandbox.grants import Sandbox


def scratch_program(
    command: Sequence[str], environment: Mapping[str, str], root: Path, cache: Path, sandbox: Sandbox | None
) -> Program:
    """Its home, its temporary folder and `{state}`, where it also works, are made under `root`."""
    folders = [root / "home", root / "state", root / "tmp", cache]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)

    def filled(text: str) -> str:
        return text.replace("{state}", str(root / "state"))

    # Launchers keep what they download in the home folder, which is new each time.
    caches = dict.fromkeys(("npm_config_cache", "UV_CACHE_DIR"), str(cache))
    own = {"HOME": str(root / "home"), "TMPDIR": str(root / "tmp"), **caches}
    given = {name: filled(value) for name, value in environment.items()}
    return Program(
        [*map(filled, command)],
        own | given,
        root / "state",
        root / "stderr",
        sandbox=sandbox,
        own_folders=folders,
    )
