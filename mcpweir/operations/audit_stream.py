"""Copy the audit log to standard output, for a collector.

One thread reads the files. So lines are whole, those of commands come too, and a collector that stalls
holds up no call.
"""

import contextlib
import fcntl
import json
import logging
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from mcpweir_core.audit.following import POLL_SECONDS, Follower
from mcpweir_core.errors import OperatorError
from mcpweir_core.files import read_json_file, replace_file

log = logging.getLogger(__name__)

_POSITION_VERSION = 1
_LAST_LINES_SECONDS = 2


@contextlib.contextmanager
def copying_to_stdout(folder: Path) -> Iterator[None]:
    """Of the replicas that share the folder, one copies at a time. The next goes on where it left off."""
    position, stopping = folder / "stdout.position", threading.Event()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not position.exists():
        _save(position, Follower.from_now(folder).offsets)
    _load(position)  # so that a damaged one stops the start
    thread = threading.Thread(target=_copy_in_turn, args=(position, stopping), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_LAST_LINES_SECONDS)


def _copy_in_turn(position: Path, stopping: threading.Event) -> None:
    reported = ""
    while not stopping.is_set():
        try:
            with position.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _copy(position, stopping)
        except BlockingIOError:
            stopping.wait(POLL_SECONDS)
        except (OSError, OperatorError) as error:
            if str(error) != reported:
                log.error("Cannot copy the audit log to standard output: %s", reported := str(error))
            stopping.wait(1)


def _copy(position: Path, stopping: threading.Event) -> None:
    follower, is_last = Follower(position.parent, _load(position)), False
    # Not `sys.stdout` itself, whose lock a stalled collector would leave held when Python exits.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        while not is_last:
            is_last, before = stopping.wait(POLL_SECONDS), dict(follower.offsets)
            for line in follower.new_lines():
                output.write(line)
            output.flush()
            if follower.offsets != before:
                _save(position, follower.offsets)


def _load(position: Path) -> dict[str, int]:
    advice = "Delete it to copy from now on."
    saved = read_json_file(position, advice)
    if not isinstance(saved, dict) or saved.get("version") != _POSITION_VERSION:
        raise OperatorError(f"{position}: has a format that this release does not know. {advice}")
    return dict(saved["offsets"])


def _save(position: Path, offsets: dict[str, int]) -> None:
    replace_file(position, json.dumps({"version": _POSITION_VERSION, "offsets": offsets}))
