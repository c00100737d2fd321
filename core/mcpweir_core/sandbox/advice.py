"""Say what a server that failed in the sandbox may need."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcpweir_core.sandbox.grants import Sandbox, covering, real
from mcpweir_core.sandbox.view import View
from mcpweir_core.text import visible

NO_WRITING = re.compile(r"EROFS|[Rr]ead-only file system|readonly database")
NO_NETWORK = re.compile(
    r"ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED|Network is unreachable|Connection refused"
    r"|failure in name resolution|Name or service not known|All connection attempts failed"
)
_LAUNCHERS = ("npx", "uvx", "bunx", "pipx")
_PATH = re.compile(r"""['"]([^'"\n\0]{1,300})['"]|(?<![\w:/.])(/[^\s'":,)\0]{1,300})""")
_KERNEL = (Path("/proc"), Path("/dev"))
_MOST_NAMED = 3


def grants_for(sandbox: Sandbox, said: str) -> Iterator[str]:
    if NO_NETWORK.search(said) and not sandbox.network:
        yield f"It tried the network, which {sandbox.wording.network} grants."
    if NO_WRITING.search(said):
        yield f"It wrote outside its folders: point it at {{state}}, or grant {sandbox.wording.write}."


def advice(sandbox: Sandbox, view: View, folder: Path, words: Sequence[str], said: str) -> str:
    """`words` are its command and its variables' values. Of those and its output, only paths are repeated."""
    wording, launcher = sandbox.wording, Path(words[0]).name
    named = [quoted or bare for quoted, bare in _PATH.findall(said[-4000:])][::-1]
    paths = (
        real(folder / each) for each in (*named, *(each.rpartition("=")[2] for each in words[1:])) if each
    )
    unseen = [
        visible(str(each), 200)
        for each in dict.fromkeys(paths)
        if os.path.exists(each)  # noqa: PTH110
        and not (view.shows(each) or view.hides(each) or covering(each, _KERNEL) or each in folder.parents)
    ]
    hints = list(grants_for(sandbox, said))
    if launcher in _LAUNCHERS and not sandbox.network:
        hints.append(f"{launcher} downloads the server: install that first, or grant {wording.network}.")
    if unseen:
        hints.append(
            f"It cannot see {', '.join(unseen[:_MOST_NAMED])}. If it should, grant {wording.read} "
            f"or {wording.write}."
        )
    general = f"Grant what it needs with {wording.read}, {wording.write} or {wording.network}."
    return f"It ran in the sandbox. {' '.join(hints) or general} To run it without, use {wording.off}."
