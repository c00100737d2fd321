"""All that one deployment keeps: its database, its keys and its audit log."""

import hmac
from pathlib import Path

from mcpweir_core import strict_json
from mcpweir_core.audit.writer import AuditLog
from mcpweir_core.storage.database import Database
from mcpweir_core.storage.master_key import MasterKey


class Store:
    def __init__(
        self, database: Database, master_key: MasterKey, mac_key: bytes, audit_folder: Path, rotate_bytes: int
    ) -> None:
        self.database = database
        self.master_key = master_key
        self._mac_key = mac_key
        self.audit = AuditLog(audit_folder, bytes.fromhex(self.mac("audit log")), database, rotate_bytes)

    def mac(self, purpose: str, *parts: str) -> str:
        return hmac.digest(self._mac_key, strict_json.dumps([purpose, *parts]), "sha256").hex()

    def close(self) -> None:
        self.audit.close()
        self.database.close()
