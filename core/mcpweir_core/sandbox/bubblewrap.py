"""Turn a command into one that runs in the sandbox."""

import errno
import functools
import os
import re
import shutil
import subprocess  # nosec B404
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from io import FileIO
from pathlib import Path

from mcpweir_core.errors import OperatorError
from mcpweir_core.sandbox.advice import advice
from mcpweir_core.sandbox.grants import Sandbox, covering
from mcpweir_core.sandbox.installation import Installation
from mcpweir_core.sandbox.system import system_paths
from mcpweir_core.sandbox.view import View
from mcpweir_core.text import visible

_ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session", "--die-with-parent")
_TMP = Path("/tmp")  # nosec B108
_PROBE_SECONDS = 30
# Without these, a launcher that has no network tries for a minute or more before it says so.
_OFFLINE = {"npx": {"npm_config_offline": "true"}, "uvx": {"UV_OFFLINE": "1"}}


class NoSandboxError(OperatorError):
    pass


def require_bubblewrap() -> tuple[str, ...]:
    """The start of a command line that is known to work here."""
    program = shutil.which("bwrap")
    if program is None:
        raise NoSandboxError(
            "There is no sandbox here: bwrap is not on PATH. On Linux, install the package bubblewrap."
        )
    return _probed(program)


@functools.cache
def _probed(program: str) -> tuple[str, ...]:
    for more in (("--disable-userns",), ()):  # since version 0.8
        start = (program, *_ISOLATION, *more)
        try:
            trial = subprocess.run(  # nosec B603
                [*start, *_file_options(_system_view(Sandbox()), Path("/")), "true"],
                env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            said = getattr(error, "strerror", "it did not end")
            break
        if trial.returncode == 0:
            return start
        said = trial.stderr.decode(errors="replace").strip()
    raise NoSandboxError(
        f"There is no sandbox here: bwrap fails ({visible(said, 300)}). It needs user namespaces, "
        "which a container's profile, AppArmor or a sysctl may forbid."
    )


class Confinement:
    """One process's sandbox. Making it reads files, so that is done off the event loop."""

    def __init__(
        self,
        sandbox: Sandbox,
        command: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        own_folders: Sequence[Path],
    ) -> None:
        start = require_bubblewrap()
        sandbox.check()
        view = _system_view(sandbox)
        self.advice = functools.partial(
            advice, sandbox, view, folder.absolute(), [*command, *environment.values()]
        )
        for path in sandbox.read:
            view.show(path)
        for path in (*sandbox.write, *own_folders):
            view.show_writable(path)
        installation = Installation(view, environment, folder)
        if installation.locate(command[0]) is None:
            raise FileNotFoundError(errno.ENOENT, "no such program")
        installation.show(command)
        offline = {} if sandbox.network else _OFFLINE.get(Path(command[0]).name, {})
        options = [*_file_options(view, view.lead_to(folder)), *(["--share-net"] if sandbox.network else [])]
        for name, value in {**offline, **environment}.items():
            options += ["--setenv", name, value]
        if any("\0" in each for each in options):  # it would start an option of its own
            raise ValueError("embedded null byte")
        # In a file, since every user can read a command line. Nor can they be bubblewrap's own
        # environment, where LD_PRELOAD would act outside the sandbox.
        self._options, self._report = _unnamed_file(), _unnamed_file()
        os.pwrite(self._options.fileno(), b"".join(os.fsencode(each) + b"\0" for each in options), 0)
        self.files = (self._options.fileno(), self._report.fileno())
        self.command = [*start, "--args", str(self.files[0]), "--info-fd", str(self.files[1]), "--", *command]

    def process_group(self) -> int | None:
        """Of what runs inside. A signal to bubblewrap itself would kill that with no time to clean up."""
        found = re.search(rb'"child-pid": (\d+)\D', os.pread(self._report.fileno(), 4096, 0))
        return int(found[1]) if found else None

    def close(self) -> None:
        self._options.close()
        self._report.close()


def _unnamed_file() -> FileIO:
    # In memory, since it holds the server's secrets. Not every build of Python has os.memfd_create.
    return tempfile.TemporaryFile(buffering=0, dir="/dev/shm")  # nosec B108


def _system_view(sandbox: Sandbox) -> View:
    shown, private = system_paths()
    view = View([*sandbox.hidden, *private], sandbox.written_by_others)
    for path in shown:
        view.show(path)
    return view


def _file_options(view: View, folder: Path) -> Iterator[str]:
    mounts = view.mounts()
    places = [*(place for _, _, place in mounts), folder]
    # The folders that only lead to a mount are read-only too, or what is written there would vanish.
    below_tmp = {Path(*each.parts[:3]) for each in places if _TMP in each.parents}
    frames = sorted(each for each in below_tmp if not covering(each, places[:-1]))
    yield from ("--proc", "/proc", "--dev", "/dev", "--tmpfs", str(_TMP))
    for frame in frames:
        yield from ("--tmpfs", str(frame))
    if not covering(folder, places[:-1]):
        yield from ("--dir", str(folder))
    for option, source, place in mounts:
        yield from (option, source, str(place))
    for frame in (*frames, Path("/")):
        yield from ("--remount-ro", str(frame))
    yield from ("--chdir", str(folder))
