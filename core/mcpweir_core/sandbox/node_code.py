"""Find the code that a Node server imports. Data and secrets that lie beside it are left out."""

import os
import re
from pathlib import Path

from mcpweir_core.sandbox.grants import covering, real
from mcpweir_core.sandbox.view import MAX_PATHS, View, entries_of, text_of

SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".node", ".wasm")

_MODULES = "node_modules"
_PACKAGE_PARTS = ("package.json", "tsconfig.json", "bin", "build", "dist", "lib", "out", "src")
_RELATIVE = re.compile(r"""["'](\.\.?/[^"'\s\0]{0,200})["']""")


def show_script(view: View, script: Path) -> None:
    """Takes a real path."""
    if _MODULES not in script.parts:
        package = next(filter(_is_package, script.parents), None)
        if package:
            _show_package(view, package, script)
        _show_imported(view, script, package or script.parent)
    show_dependencies(view, script.parent)


def show_dependencies(view: View, folder: Path) -> None:
    """Node looks in each folder above, which is how hoisted dependencies are found."""
    waiting, seen = [folder], set[Path]()
    while waiting:
        start = waiting.pop()
        for modules in {each / _MODULES for each in (start, *start.parents)} - seen:
            seen.add(modules)
            if real(modules).name != _MODULES:
                continue
            view.show(modules)
            entries = entries_of(modules)
            entries += [inner for each in entries if each.name.startswith("@") for inner in entries_of(each)]
            # Workspaces, `npm link` and pnpm put links there.
            for package in (view.lead_to(each) for each in entries if each.is_symlink()):
                if _is_package(package) and not view.shows(package):
                    _show_package(view, package)
                    waiting.append(package)


def _is_package(folder: Path) -> bool:
    # A stray `npm install` leaves a package.json in many a home folder.
    return os.path.isfile(folder / "package.json") and folder != real(Path.home())  # noqa: PTH113


def _show_package(view: View, package: Path, script: Path | None = None) -> None:
    for name in _PACKAGE_PARTS:
        view.show_part(package / name)
    for entry in entries_of(package) if script is None else ():
        _show_imported(view, real(entry), package)


def _show_imported(view: View, script: Path, root: Path) -> None:
    waiting, seen = [script], set[Path]()
    while waiting and len(seen) < MAX_PATHS:
        path = waiting.pop()
        if path in seen or path.suffix not in ("", *SUFFIXES) or not covering(path, [root]):
            continue
        if os.path.isfile(path) and (path.suffix or os.access(path, os.X_OK)):  # noqa: PTH113
            seen.add(path)
            view.show(path)
            for name in set(_RELATIVE.findall(text_of(path))):
                stem = name.removesuffix(".js")  # TypeScript names a source by what it compiles to
                spellings = (name, f"{stem}.js", f"{stem}.ts", f"{name}/index.js", f"{name}/index.ts")
                waiting += [view.lead_to(path.parent / each) for each in spellings]
