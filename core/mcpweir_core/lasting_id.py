"""A random name that stays with a folder, wherever that is moved or mounted."""

import contextlib
import os
import tempfile
from pathlib import Path

from mcpweir_core.encoding import new_id


def lasting_id(path: Path) -> str:
    """Made on first use. Processes that race for that all get the same."""
    if not path.exists():
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(f"{new_id()}\n")
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text(encoding="ascii", errors="replace").strip()
