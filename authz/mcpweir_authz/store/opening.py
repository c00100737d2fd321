"""Open the store, and make it on first use."""

import secrets
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import URL, insert, select

from mcpweir_authz.store import signing_keys
from mcpweir_core.storage.database import Database
from mcpweir_core.storage.master_key import MasterKey
from mcpweir_core.storage.migrate import migrate
from mcpweir_core.storage.schema import head
from mcpweir_core.storage.sealed_columns import follow_keys
from mcpweir_core.storage.store import Store

_MAC_KEY_PURPOSE = "mac key"


def open_store(
    url: URL, get_master_key: Callable[[bool], MasterKey], audit_folder: Path, rotate_bytes: int
) -> Store:
    """`get_master_key` is told whether the database is new, since only then may a key be made."""
    database = Database(url)
    try:
        with database.transaction() as connection:
            migrate(connection)
            sealed = connection.scalar(select(head.c.sealed_mac_key))
            master_key = get_master_key(sealed is None)
            if sealed is None:
                sealed = master_key.seal(secrets.token_bytes(32), _MAC_KEY_PURPOSE)
                connection.execute(insert(head).values(id=1, sequence=0, sealed_mac_key=sealed))
                signing_keys.replenish(connection, master_key)
            follow_keys(connection, master_key)
            mac_key = master_key.unseal(sealed, _MAC_KEY_PURPOSE)
            return Store(database, master_key, mac_key, audit_folder, rotate_bytes)
    except BaseException:
        database.close()
        raise
