"""The master key, which seals the secrets that must be read back."""

import json
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from mcpweir_core.encoding import b64url, from_b64url
from mcpweir_core.errors import OperatorError

VARIABLE = "MCPWEIR_MASTER_KEY"
_FILE_FORMAT = "v1."
_SEALED_FORMAT = b"\x01"
_KEY_BYTES = 32
_NONCE_BYTES = 12


class MasterKey:
    def __init__(self, text: str, source: str) -> None:
        try:
            key = from_b64url(text.strip().removeprefix(_FILE_FORMAT).rstrip("="))
        except ValueError:
            key = b""
        if len(key) != _KEY_BYTES:
            raise OperatorError(
                f"{source} must hold 32 random bytes in base64url. To make a new key, run: "
                "python -c 'import secrets; print(secrets.token_urlsafe(32))'"
            )
        self._cipher = AESGCM(key)
        self._source = source

    @classmethod
    def from_environment(cls) -> Self | None:
        return cls(os.environ[VARIABLE], VARIABLE) if VARIABLE in os.environ else None

    @classmethod
    def from_file(cls, path: Path, *, create: bool) -> Self:
        if not path.exists():
            if not create:
                raise OperatorError(
                    f"{path} is missing, and the database is sealed with it. Restore it, or set {VARIABLE}."
                )
            _write_durably(path, f"{_FILE_FORMAT}{b64url(secrets.token_bytes(_KEY_BYTES))}\n")
        return cls(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))

    def seal(self, secret: bytes, purpose: str) -> bytes:
        """`purpose` is authenticated, so a sealed value cannot be moved to another row."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return _SEALED_FORMAT + nonce + self._cipher.encrypt(nonce, secret, _SEALED_FORMAT + purpose.encode())

    def unseal(self, sealed: bytes, purpose: str) -> bytes:
        version, nonce, body = sealed[:1], sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
        try:
            return self._cipher.decrypt(nonce, body, version + purpose.encode())
        except InvalidTag:
            raise OperatorError(
                f"The master key in {self._source} does not open this database. Use the key it was made with."
            ) from None

    def seal_json(self, value: object, purpose: str) -> bytes:
        return self.seal(json.dumps(value).encode(), purpose)

    def unseal_json(self, sealed: bytes, purpose: str) -> Any:
        return json.loads(self.unseal(sealed, purpose))


def _write_durably(path: Path, text: str) -> None:
    """The key is on disk, whole and with mode 0600, before anything is sealed with it."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).rename(path)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
