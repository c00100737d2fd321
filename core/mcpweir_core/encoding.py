"""Base64url, digests and random identifiers, in the one form that is stored and sent."""

import base64
import hashlib
import secrets


def b64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def from_b64url(text: str) -> bytes:
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)


def digest(text: str) -> str:
    """SHA-256 is enough for values that are random. Passwords get Argon2."""
    return hashlib.sha256(text.encode()).hexdigest()


def new_id() -> str:
    # Hexadecimal, so that no id starts with a dash and reads as an option on a command line.
    return secrets.token_hex(16)


def new_secret(prefix: str) -> str:
    """256 random bits behind a prefix that secret scanners can look for."""
    return prefix + secrets.token_urlsafe(32)
