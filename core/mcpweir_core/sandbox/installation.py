"""Find a command's own installation: its interpreter, its environment and its code. Nothing is run."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from mcpweir_core.client.command_line import SCRIPTS
from mcpweir_core.sandbox import node_code, python_code
from mcpweir_core.sandbox.grants import real
from mcpweir_core.sandbox.view import View, entries_of, text_of

_INTERPRETER = re.compile(r"python[\d.]*t?|pypy3?|node|npx|npm|uvx?")
_SHELLS = ("sh", "bash", "dash", "zsh")
# Never a whole prefix: `python -m venv .` makes a project one, and ~/.local/share holds a person's data.
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_CONDA_PARTS = ("share", "ssl")
_MANAGER_PARTS = ("bin", "libexec", "plugins", "pyenv.d", "shims", "version")
_VERSION_FILES = (".python-version", ".node-version")


class Installation:
    def __init__(self, view: View, environment: Mapping[str, str], folder: Path) -> None:
        self._view, self._environment, self._folder = view, environment, folder
        self._programs: set[Path] = set()
        self._prefixes: set[Path] = set()
        self._imported: set[str] = set()
        self._import_roots = [folder / each for each in environment.get("PYTHONPATH", "").split(":") if each]

    def locate(self, program: str) -> Path | None:
        folders = (self._folder / each for each in self._environment.get("PATH", os.defpath).split(":"))
        name = str(self._folder / program) if "/" in program else program
        found = shutil.which(name, path=":".join(map(str, folders)))
        return Path(found) if found else None

    def show(self, command: Sequence[str]) -> None:
        self._add_command(command)
        for root in self._import_roots:
            python_code.show_importable(self._view, root, self._imported)
        for prefix in self._prefixes:
            python_code.show_editable_installs(self._view, prefix, self._imported)

    def _add_command(self, words: Sequence[str]) -> None:
        program = Path(words[0]).name
        self._add_program(words[0])
        if program in ("npx", "npm"):  # they prefer what is installed where they run
            node_code.show_dependencies(self._view, self._folder)
        # An interpreter's first argument is its script, whatever that is called.
        is_script = program.startswith(("python", "node")) or program in _SHELLS
        for index, (before, word) in enumerate(pairwise(words), 1):
            if before == "-c" and program in _SHELLS:
                with contextlib.suppress(ValueError, IndexError):
                    self._add_command(shlex.split(word))
            elif before in ("-m", "-c") and program.startswith("python"):
                self._add_imports(
                    {word.partition(".")[0]} if before == "-m" else python_code.imports_of(word)
                )
            elif _INTERPRETER.fullmatch(Path(word).name) or before == "exec":
                self._add_command(words[index:])
                return
            elif (script := re.sub(r"(?<=\.py):\w+$", "", word)).endswith(SCRIPTS):  # also server.py:app
                self._add_script(self._folder / script)
            elif is_script and not word.startswith("-") and os.path.isfile(self._folder / word):  # noqa: PTH113
                self._add_script(self._folder / word)
            is_script = is_script and word.startswith("-")

    def _add_imports(self, names: set[str]) -> None:
        self._imported |= names
        if any(entry.name.removesuffix(".py") in names for entry in entries_of(self._folder)):
            self._import_roots.append(self._folder)

    def _add_program(self, name: str) -> None:
        path = self.locate(name)
        if path is None or path in self._programs:
            return
        self._programs.add(path)
        if self._view.is_changeable(path):
            self._add_interpreter(str(path))
        else:
            self._add_surroundings(path)
        if "node_modules" in path.parts:  # pnpm's programs are shell scripts that call it
            self._add_program("node")
        self._add_script(path)

    def _add_interpreter(self, name: str) -> None:
        """For a name that the server could have chosen. It gets Python or Node, and no other program."""
        if _INTERPRETER.fullmatch(name):
            self._add_program(name)
        elif path := self.locate(name):
            program = self._view.lead_to(path, follows_any_link=True)
            if _INTERPRETER.fullmatch(program.name) and not text_of(program.parent.parent / "pyvenv.cfg"):
                self._add_program(str(program))

    def _add_surroundings(self, path: Path) -> None:
        hop = path
        while True:  # a virtual environment is known by where its link stands, not by where that leads
            folder = real(hop.parent)
            if folder.name == "bin":
                self._add_prefix(folder.parent)
            elif folder.name == "shims":
                self._add_version_manager(folder.parent, hop.name)
            if not hop.is_symlink():
                break
            hop = folder / hop.readlink()
        if path.name == "uvx":
            self._add_program(str(hop.with_name("uv")))

    def _add_script(self, path: Path) -> None:
        script = self._view.lead_to(path)
        if not os.path.isfile(script) or not (script.suffix == path.suffix or os.access(script, os.X_OK)):  # noqa: PTH113
            return
        self._view.show(path)
        start = text_of(script, 256)
        shebang = start[2:].partition("\n")[0].split() if start.startswith("#!") else []
        interpreters = [word for word in shebang if not word.startswith("-") and "=" not in word][:2]
        add = self._add_interpreter if self._view.is_changeable(script) else self._add_program
        for each in interpreters:  # the second is the one that `env` looks for
            add(each)
        names = " ".join(Path(each).name for each in interpreters)
        if script.suffix == ".py" or "python" in names or "'''exec'" in start:
            self._imported |= python_code.imports_of(text_of(script))
            self._import_roots.append(script.parent)
        elif script.suffix in node_code.SUFFIXES or "node" in names or "node_modules" in script.parts:
            node_code.show_script(self._view, script)

    def _add_prefix(self, prefix: Path) -> None:
        is_conda, is_virtual = (os.path.exists(prefix / each) for each in ("conda-meta", "pyvenv.cfg"))  # noqa: PTH110
        is_runtime = any(prefix.glob("lib/py*3*/os.py")) or any(prefix.glob("include/node"))
        if prefix in self._prefixes or not (is_conda or is_virtual or is_runtime):
            return
        self._prefixes.add(prefix)
        for name in _PREFIX_PARTS + _CONDA_PARTS * is_conda:
            self._view.show_part(prefix / name)
        if is_virtual:
            self._add_program(str(prefix / "bin/python"))
            for home in re.findall(r"^home *= *(/.*?)\s*$", text_of(prefix / "pyvenv.cfg"), re.MULTILINE):
                self._add_interpreter(f"{home}/python3")

    def _add_version_manager(self, root: Path, name: str) -> None:
        """pyenv and its kin choose a version as the program starts."""
        versions = entries_of(root / "versions")
        for part in _MANAGER_PARTS if versions else ():
            self._view.show_part(root / part)
        for version in versions:
            self._add_program(str(version / "bin" / name))
        for folder in (self._folder, *self._folder.parents) if versions else ():
            for file in _VERSION_FILES:
                self._view.show_part(folder / file)
