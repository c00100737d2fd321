"""The master key, which seals the secrets that must be read back.

While it is being replaced there are two. The database says which one seals, so all processes agree.
"""

import contextlib
import hmac
import json
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from mcpweir_core.encoding import b64url, from_b64url
from mcpweir_core.errors import OperatorError
from mcpweir_core.files import written_durably

VARIABLE = "MCPWEIR_MASTER_KEY"
PREVIOUS_VARIABLE = "MCPWEIR_PREVIOUS_MASTER_KEY"
_FILE_FORMAT = "v1."
_UNNAMED_FORMAT = b"\x01"
_NAMED_FORMAT = b"\x02"  # followed by the key's id
_ID_BYTES = 6
_KEY_BYTES = 32
_NONCE_BYTES = 12


class Sealed(NamedTuple):
    value: bytes
    purpose: str


class Key:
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
        self.id = hmac.digest(key, b"master key id", "sha256")[:_ID_BYTES].hex()
        self.prefix = _NAMED_FORMAT + bytes.fromhex(self.id)

    def seal(self, secret: bytes, purpose: str) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return self.prefix + nonce + self._cipher.encrypt(nonce, secret, self.prefix + purpose.encode())

    def open(self, sealed: bytes, purpose: str) -> bytes | None:
        prefix = _prefix_of(sealed)
        nonce, body = sealed[len(prefix) :][:_NONCE_BYTES], sealed[len(prefix) + _NONCE_BYTES :]
        try:
            return self._cipher.decrypt(nonce, body, prefix + purpose.encode())
        except (InvalidTag, ValueError):
            return None


class MasterKey:
    def __init__(self, text: str, source: str, held: Callable[[], Sequence[Key]] | None = None) -> None:
        """`held` finds every key that this process has by now, the wanted one first."""
        key = self.sealing = self.wanted = Key(text, source)
        self._opening = [key]
        self._held = held or (lambda: [key])
        self._followed: list[bytes] = []
        self._source = source

    @classmethod
    def from_environment(cls) -> Self | None:
        if VARIABLE not in os.environ:
            return None
        keys = [Key(os.environ[VARIABLE], VARIABLE), *_previous_key()]
        return cls(os.environ[VARIABLE], VARIABLE, lambda: keys)

    @classmethod
    def from_file(cls, path: Path, *, create: bool) -> Self:
        if not path.exists():
            if not create:
                raise OperatorError(
                    f"{path} is missing, and the database is sealed with it. Restore it, or set {VARIABLE}."
                )
            _write_new_key(path)

        def held() -> list[Key]:
            paths = [path, *path.parent.glob(retired_path(path, "*").name)]
            return [*(Key(_text_of(each), str(each)) for each in paths), *_previous_key()]

        return cls(_text_of(path), str(path), held)

    def follow(self, newest: Sealed, oldest: Sealed) -> None:
        """Seal as `newest` is sealed. Open nothing that an earlier key than that of `oldest` has sealed."""
        prefixes = [_prefix_of(newest.value), _prefix_of(oldest.value)]
        if prefixes != self._followed:
            held = self._held()
            sealing, fading = (self._opener(held, *sample)[0] for sample in (newest, oldest))
            self._opening = list({key.id: key for key in (sealing, fading)}.values())
            self.sealing, self.wanted, self._followed = sealing, held[0], prefixes

    def look_again(self) -> None:
        """At the next `follow`, since the key file may have changed."""
        self._followed = []

    def seal(self, secret: bytes, purpose: str) -> bytes:
        """`purpose` is authenticated, so a sealed value cannot be moved to another row."""
        return self.sealing.seal(secret, purpose)

    def unseal(self, sealed: bytes, purpose: str) -> bytes:
        return self._opener(self._candidates(), sealed, purpose)[1]

    def key_of(self, sealed: Sealed) -> Key:
        return self._opener(self._candidates(), *sealed)[0]

    def seal_json(self, value: object, purpose: str) -> bytes:
        return self.seal(json.dumps(value).encode(), purpose)

    def unseal_json(self, sealed: bytes, purpose: str) -> Any:
        return json.loads(self.unseal(sealed, purpose))

    def _candidates(self) -> Iterator[Key]:
        yield from self._opening
        with contextlib.suppress(OSError):
            yield self._held()[0]  # another process may have begun to use a new key a moment before this one

    def _opener(self, keys: Iterable[Key], sealed: bytes, purpose: str) -> tuple[Key, bytes]:
        for key in keys:
            if (secret := key.open(sealed, purpose)) is not None:
                return key, secret
        raise OperatorError(
            f"The master key in {self._source} does not open this database. Use the key it is sealed with, "
            f"or add that as {PREVIOUS_VARIABLE}."
        )


def replace_key_file(path: Path) -> None:
    """The old key is on disk under its new name before the new key takes its place."""
    text = _text_of(path)
    with written_durably(retired_path(path, Key(text, str(path)).id)) as stream:
        stream.write(text.encode())
    _write_new_key(path)


def retired_path(path: Path, key_id: str) -> Path:
    return path.with_name(f"{path.name}.{key_id}.retired")


def _prefix_of(sealed: bytes) -> bytes:
    return sealed[:1] if sealed.startswith(_UNNAMED_FORMAT) else sealed[: 1 + _ID_BYTES]


def _previous_key() -> list[Key]:
    text = os.environ.get(PREVIOUS_VARIABLE)
    return [Key(text, PREVIOUS_VARIABLE)] if text else []


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _write_new_key(path: Path) -> None:
    with written_durably(path) as stream:
        stream.write(f"{_FILE_FORMAT}{b64url(secrets.token_bytes(_KEY_BYTES))}\n".encode())
