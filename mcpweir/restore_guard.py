"""Notice a restored database, by keeping its highest sequence number in a file beside the master key."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from mcpweir.config import Config
from mcpweir_authz.store import head, rollback
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.store import Store
from mcpweir_core.tokens.trust import Trust

_PAUSE_SECONDS = 0.1


class RestoreGuard:
    def __init__(self, config: Config, store: Store) -> None:
        self._database, self._master_key = store.database, store.master_key
        # Named for the database and its place, since a config for a copy of it can share the folder.
        url = config.database_url
        name = str(Path(str(url.database)).resolve()) if store.database.is_sqlite else str(url.database)
        place = store.mac("restore guard", f"{url.host}:{url.port}", name)
        self._path = config.state_folder / f"sequence-v1-{place[:12]}"

    def check(self) -> None:
        """Revoke everything if the database is behind the file. Then bring the file up to date."""
        try:
            seen = int(self._path.read_text())
        except (OSError, ValueError):
            seen = 0
        with self._database.transaction() as connection:
            rollback.end_all_if_behind(connection, self._master_key, seen)
        self.note_progress()

    def note_progress(self) -> None:
        """Never fails, since a command may have committed a secret that it has yet to show."""
        with contextlib.suppress(UnavailableError), self._database.connection() as connection:
            self._note(head.current(connection))

    async def follow(self, trust: Trust) -> None:
        noted = 0
        while True:
            if trust.cursor != noted:
                noted = trust.cursor
                await asyncio.to_thread(self._note, noted)
            await asyncio.sleep(_PAUSE_SECONDS)

    def _note(self, sequence: int) -> None:
        # A replica may have no disk of its own to write to, and must still serve.
        with contextlib.suppress(OSError):
            with tempfile.NamedTemporaryFile("w", dir=self._path.parent, delete=False) as draft:
                draft.write(f"{sequence}\n")
            Path(draft.name).replace(self._path)
