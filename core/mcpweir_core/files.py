"""Read and write whole files, with errors that an operator can act on."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from mcpweir_core.errors import OperatorError
from mcpweir_core.pasted import cause_in_line

MAX_FILE_BYTES = 64 * 1024 * 1024


def read_limited_file(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise OperatorError(f"{path}: cannot be read: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise OperatorError(f"{path}: exceeds the limit of 64 MiB.")
    return content


def read_json_file(path: Path, advice: str = "") -> Any:
    try:
        return json.loads(read_limited_file(path))
    except json.JSONDecodeError as error:
        cause = cause_in_line(error.doc, error.lineno, error.msg)
        raise OperatorError(f"{path}:{error.lineno}: is not JSON: {cause}. {advice}".rstrip()) from None
    except (ValueError, RecursionError):
        raise OperatorError(f"{path}: is not JSON text. {advice}".rstrip()) from None


def replace_file(path: Path, text: str) -> None:
    """In one step, so that no reader and no crash sees half of it."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (draft := Path(folder, path.name)).write_bytes(text.encode() + b"\n")
            draft.replace(path)
    except OSError as error:
        raise OperatorError(f"{path}: cannot be written: {error.strerror}.") from None


@contextlib.contextmanager
def written_durably(path: Path) -> Iterator[IO[bytes]]:
    """Afterwards the file is on disk, whole and with mode 0600. If the block raises, nothing has changed."""
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with os.fdopen(descriptor, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
