"""Find the code that a Python server imports. Data and secrets that lie beside it are left out."""

import re
from collections.abc import Iterator
from pathlib import Path

from mcpweir_core.sandbox.grants import real
from mcpweir_core.sandbox.view import View, entries_of, text_of

_MODULES = (".py", ".so")
_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
_MAPPED = re.compile(r"""['"](/[^'"\n]+)['"]""")
_NAMESPACE_DEPTH = 3


def imports_of(source: str) -> set[str]:
    names = (name for one, listed in _IMPORT.findall(source) for name in (one or listed).split(","))
    return {re.split(r"\W", name.strip())[0] for name in names}


def show_importable(view: View, root: Path, imported: set[str]) -> None:
    """The modules and packages in a folder on `sys.path`."""
    root = view.lead_to(root)
    entries = entries_of(root)
    if view.shows(root):
        return
    if any(each.suffix == ".dist-info" for each in entries) or root.suffix in (".zip", ".egg", ".whl"):
        view.show(root)  # an installer made it, as with `pip install --target`
        return
    # Any folder can be a namespace package, so only one that is asked for counts as such.
    imported = imported.union(*(imports_of(text_of(each)) for each in entries if each.suffix == ".py"))
    for entry in entries:
        is_wanted = entry.name in imported or root.name == "src"
        for path in _code_at(entry, _NAMESPACE_DEPTH if is_wanted else 0):
            view.show(path)


def show_editable_installs(view: View, prefix: Path, imported: set[str]) -> None:
    for site in prefix.glob("lib/python3*/*-packages"):
        for entry in entries_of(site):
            if entry.suffix not in (".pth", ".py") or view.is_changeable(entry):
                continue
            if entry.suffix == ".pth":
                for line in text_of(entry).splitlines():
                    if line.strip() and not line.startswith(("#", "import ")):
                        show_importable(view, site / line.strip(), imported)
            elif re.match(r"_+editable", entry.name):  # it maps names to paths
                for mapped in _MAPPED.findall(text_of(entry)):
                    for place in (Path(mapped), Path(f"{mapped}.py")):
                        for path in _code_at(place.parent if place.stem == "__init__" else place, 1):
                            view.show(path)


def _code_at(path: Path, namespace_depth: int) -> Iterator[Path]:
    if path.suffix in _MODULES and real(path).suffix == path.suffix:
        yield path
    elif path.name.isidentifier():
        entries = entries_of(path)
        if path / "__init__.py" in entries:
            yield path
        elif namespace_depth and not path.is_symlink():
            for entry in entries:
                yield from _code_at(entry, namespace_depth - 1)
