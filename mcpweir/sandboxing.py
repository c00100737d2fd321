"""Decide whether a stdio server is sandboxed, and name mcpweir's own files, which it must never see."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mcpweir_core.errors import OperatorError
from mcpweir_core.sandbox.bubblewrap import NoSandboxError, require_bubblewrap
from mcpweir_core.sandbox.grants import IN_CONFIG, Sandbox, covering, real
from mcpweir_core.urls import parse_http_url

if TYPE_CHECKING:
    from mcpweir.config import Config

log = logging.getLogger(__name__)

_USUAL_NAMES = ("mcpweir.yaml", ".mcpweir")


def is_sandboxed(config: "Config", name: str) -> bool:
    entry = config.settings.servers[name]
    if entry.sandbox:
        return entry.sandbox.enabled
    return bool(entry.command) and not parse_http_url(config.settings.issuer).is_loopback


def sandbox_of(config: "Config", name: str) -> Sandbox | None:
    """Raises if the server needs a sandbox that cannot be made."""
    from mcpweir_core.yaml_file import YamlFile

    if not is_sandboxed(config, name):
        return None
    grants, folder = config.settings.servers[name].sandbox, config.path.parent
    read, write = (_absolute(folder, grants.read), _absolute(folder, grants.write)) if grants else ((), ())
    hidden = (*_own_files(config), *_usual_files_in([*read, *write]))
    others = [each.sandbox for key, each in config.settings.servers.items() if key != name and each.sandbox]
    written_by_others = _absolute(folder, [path for each in others for path in each.write])
    sandbox = Sandbox(read, write, bool(grants and grants.network), hidden, IN_CONFIG, written_by_others)
    try:
        sandbox.check()
        require_bubblewrap()
    except NoSandboxError as error:
        raise OperatorError(
            f"{config.path}: the server '{name}' is to run in a sandbox. {error} "
            f"To run it without, give it {IN_CONFIG.off}."
        ) from None
    except OperatorError as error:
        raise YamlFile(config.path).error(("servers", name, "sandbox"), str(error)) from None
    return sandbox


@dataclass(frozen=True)
class SandboxOptions:
    """The options that `scan` and `fuzz` share. A grant asks for the sandbox too."""

    sandbox: bool | None = None
    allow_read: Sequence[str | Path] = ()
    allow_write: Sequence[str | Path] = ()
    allow_network: bool = False
    config: str | Path | None = None

    @property
    def asks_for_sandbox(self) -> bool:
        return bool(self.sandbox or self.allow_read or self.allow_write or self.allow_network)

    def chosen_sandbox(self, *, by_default: bool) -> Sandbox | None:
        if self.sandbox is False and self.asks_for_sandbox:
            raise OperatorError("With --no-sandbox, grants would limit nothing. Remove one or the other.")
        if not (self.asks_for_sandbox or (by_default and self.sandbox is None)):
            return None
        try:
            require_bubblewrap()
        except NoSandboxError as error:
            if self.asks_for_sandbox:
                raise
            log.warning("The server is not sandboxed, and can reach whatever you can. %s", error)
            return None
        read, write = _absolute(Path(), self.allow_read), _absolute(Path(), self.allow_write)
        hidden = _usual_files_in([Path.cwd(), *read, *write])
        for path in {Path(self.config or _USUAL_NAMES[0]).absolute(), *hidden}:
            hidden += _files_of_config(path, [*read, *write]) if os.path.isfile(path) else []  # noqa: PTH113
        sandbox = Sandbox(read, write, self.allow_network, tuple(hidden))
        sandbox.check()
        return sandbox


def _absolute(folder: Path, paths: Sequence[str | Path]) -> tuple[Path, ...]:
    return tuple((folder / os.path.expanduser(each)).absolute() for each in paths)  # noqa: PTH111


def _usual_files_in(folders: Sequence[Path]) -> list[Path]:
    return [each / name for each in folders for name in _USUAL_NAMES if os.path.lexists(each / name)]


def _files_of_config(path: Path, granted: Sequence[Path]) -> list[Path]:
    from mcpweir.config import Config
    from mcpweir_core import egress

    outgoing, home = egress.current(), real(path.parent)
    try:
        return _own_files(Config.load(path))
    except OperatorError as error:  # such as a variable that only its server is given
        for each in filter(os.path.isdir, map(real, granted)):
            if covering(each, [home]) or covering(home, [each]):
                raise OperatorError(
                    f"{each} cannot be granted while the config does not load, "
                    f"since it may hold secret files that the config names.\n{error}"
                ) from None
        return [path, *_usual_files_in([path.parent])]
    finally:
        egress.use(outgoing)  # whoever wrote a granted folder must not choose the proxy


def _own_files(config: "Config") -> list[Path]:
    files, database = config.policy_files, config.database_url
    paths = [config.path, config.state_folder, config.audit_folder, files.policy, files.candidate, files.lock]
    paths += [Path(str(database.database))] if database.drivername == "sqlite" else []
    return [each.absolute() for each in (*paths, *config.secret_files) if each]
