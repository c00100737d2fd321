"""Open the store, and make it on first use."""

import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy import URL, insert, select

from mcpweir_authz.store import signing_keys
from mcpweir_core import strict_json
from mcpweir_core.storage.database import Database
from mcpweir_core.storage.master_key import MasterKey
from mcpweir_core.storage.migrate import migrate
from mcpweir_core.storage.schema import head

_MAC_KEY_PURPOSE = "mac key"


@dataclass(frozen=True)
class Store:
    database: Database
    master_key: MasterKey
    _mac_key: bytes = field(repr=False)

    def mac(self, purpose: str, *parts: str) -> str:
        return hmac.digest(self._mac_key, strict_json.dumps([purpose, *parts]), "sha256").hex()


def open_store(url: URL, get_master_key: Callable[[bool], MasterKey]) -> Store:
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
            return Store(database, master_key, master_key.unseal(sealed, _MAC_KEY_PURPOSE))
    except BaseException:
        database.close()
        raise
