"""One process's chain of audit records."""

import asyncio
import contextlib
import logging
import os
import secrets
import socket
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mcpweir_core import strict_json
from mcpweir_core.audit import chain
from mcpweir_core.encoding import digest
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.database import Database, upsert
from mcpweir_core.storage.schema import audit_heads

log = logging.getLogger(__name__)

_SYNC_SECONDS = 1
_TALLY_SECONDS = 10
_MAX_TALLIES = 20


class AuditLog:
    def __init__(self, folder: Path, key: bytes, database: Database, rotate_bytes: int) -> None:
        self.folder = folder
        self.place = f"{socket.gethostname()}:{folder.resolve()}"
        self.folder_id = digest(self.place)[:12]  # unless it is given one that outlasts a move
        self.key = key
        self.observers: list[Callable[[str, Mapping[str, object]], None]] = []  # told of each event
        self._database = database
        self._rotate_bytes = rotate_bytes
        self._writer = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
        self._lock = threading.Lock()  # database threads record too
        self._syncing = threading.Lock()
        self._file: int | None = None
        self._unsynced_files: list[int] = []
        self._path = ""
        self._size = 0
        self._closes_at = datetime.now(UTC)
        self._sequence = self._synced_sequence = 0
        self._mac = b""
        self.is_failing = False
        self._tallies: Counter[tuple[str, str, str]] = Counter()

    def record(self, event: str, **fields: object) -> None:
        """Hand a record to the operating system, or raise UnavailableError so that nothing goes unlogged."""
        self._write(event, fields)
        for observer in self.observers:
            observer(event, fields)

    def _write(self, event: str, fields: dict[str, object]) -> None:
        with self._lock:
            try:
                now = datetime.now(UTC)
                if self._size >= self._rotate_bytes or now > self._closes_at or not self._is_in_place():
                    self._start_segment(now)
                self._append(event, now, fields)
            except OSError as error:
                if not self.is_failing:
                    log.error("Refusing requests until the audit log can be written: %s", error)
                self.is_failing = True
                raise UnavailableError(f"The audit log cannot be written: {error}.") from None
            self.is_failing = False

    def check(self) -> None:
        """Raise UnavailableError while records cannot be written."""
        if self.is_failing:
            self.record("log.resumed")

    def note(self, event: str, **fields: object) -> None:
        """For what must happen even when the disk is full, such as a revocation."""
        with contextlib.suppress(UnavailableError):
            self.record(event, **fields)

    def tally(self, event: str, address: str, subject: str = "") -> None:
        """For failures that anyone can cause. They are counted, so that a flood cannot fill the disk."""
        for observer in self.observers:
            observer(event, {"subject": subject})
        key = (event, address, subject)
        self._tallies[
            key if key in self._tallies or len(self._tallies) < _MAX_TALLIES else (event, "", "")
        ] += 1

    def sync(self) -> None:
        """Flush to disk, then note the chain's head in the database, where a truncation would show."""
        with self._syncing:
            with self._lock:
                finished, self._unsynced_files = self._unsynced_files, []
                current, sequence, mac = self._file, self._sequence, self._mac.decode()
            with contextlib.ExitStack() as stack:
                for file in finished:
                    stack.callback(os.close, file)
                if sequence == self._synced_sequence:
                    return
                for file in finished if current is None else [*finished, current]:
                    os.fsync(file)
            with self._database.transaction() as connection:
                # If the row is gone, all that was synced before has been pruned.
                head = {"sequence": sequence, "mac": mac, "folder_id": self.folder_id, "place": self.place}
                connection.execute(
                    upsert(connection, audit_heads)
                    .values(writer=self._writer, first_sequence=self._synced_sequence + 1, **head)
                    .on_conflict_do_update(index_elements=[audit_heads.c.writer], set_=head)
                )
            self._synced_sequence = sequence

    async def keep_syncing(self) -> None:
        while True:
            for _ in range(_TALLY_SECONDS // _SYNC_SECONDS):
                await asyncio.sleep(_SYNC_SECONDS)
                await asyncio.to_thread(self._try_to_sync)
            self._write_tallies()

    def close(self) -> None:
        self._write_tallies()
        with self._lock:
            self._leave_segment()
        self._try_to_sync()

    def _try_to_sync(self) -> None:
        try:
            self.sync()
        except (OSError, UnavailableError) as error:
            log.error("Cannot sync the audit log: %s", error)

    def _write_tallies(self) -> None:
        tallies, self._tallies = self._tallies, Counter()
        for (event, address, subject), count in tallies.items():
            with contextlib.suppress(UnavailableError):
                self._write(event, {"count": count, "address": address or None, "subject": subject or None})

    def _is_in_place(self) -> bool:
        """What is written to a file that somebody has deleted is lost."""
        return self._file is not None and os.access(self._path, os.F_OK)

    def _start_segment(self, now: datetime) -> None:
        self._leave_segment()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = chain.segment_path(self.folder, self._writer, self._sequence + 1)
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._path = str(path)
        self._size, self._closes_at = 0, now + timedelta(days=1)  # so that pruning meets no file in use
        header = {"version": chain.FORMAT_VERSION, "writer": self._writer, "previous": self._mac.decode()}
        try:
            self._append(chain.HEADER_EVENT, now, dict(header))
        except OSError:
            os.close(self._file)
            self._file = None
            path.unlink()
            raise

    def _leave_segment(self) -> None:
        if self._file is not None:
            self._unsynced_files.append(self._file)
            self._file = None

    def _append(self, event: str, now: datetime, fields: dict[str, object]) -> None:
        record = {"seq": self._sequence + 1, "time": now, "event": event, **fields}
        line, mac = chain.link(self.key, self._mac, strict_json.dumps(record))
        file = -1 if self._file is None else self._file
        if os.write(file, line) < len(line):
            os.ftruncate(file, self._size)  # half a line would break the chain
            raise OSError("the disk is full")
        self._size += len(line)
        self._sequence, self._mac = self._sequence + 1, mac
