"""Password hashes, and their throttled check."""

import asyncio
import secrets
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection

from mcpweir_authz.rate_limit import Turns
from mcpweir_authz.store import users
from mcpweir_core.durations import MINUTE
from mcpweir_core.errors import OperatorError
from mcpweir_core.storage import counters
from mcpweir_core.storage.counters import Limit
from mcpweir_core.storage.store import Store

MIN_LENGTH = 8
MAX_LENGTH = 1024
# One address runs out long before the name does, so one stranger cannot lock a person out.
PER_NAME_AND_ADDRESS = Limit(5, 15 * MINUTE)
PER_NAME = Limit(50, 15 * MINUTE)
PER_ADDRESS = Limit(100, 15 * MINUTE)

_hasher = PasswordHasher()
_hashing = ThreadPoolExecutor(1, "password")  # each check takes 64 MiB and several threads of its own
_turns = Turns()


def hash_password(password: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise OperatorError(f"A password must have between {MIN_LENGTH} and {MAX_LENGTH} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in password):
        raise OperatorError("A password must be one line of UTF-8 text, so that a browser can send it.")
    return _hasher.hash(_normalized(password))


def lift_throttle(connection: Connection, store: Store, name: str) -> None:
    counters.reset_all(connection, _name_key(store, name))


async def check(store: Store, name: str, password: str, address: str) -> tuple[users.User, str] | None:
    """The user and their hash, if the password is right. Raises LimitReachedError after too many failures."""
    name_key = _name_key(store, name)
    pair_key, address_key = f"{name_key}:{address}", f"sign-in-from:{address}"

    def count_attempt(connection: Connection) -> tuple[users.User, str] | None:
        # Counted before the check, so that guesses sent together cannot all slip under the limit.
        counters.take(connection, address_key, PER_ADDRESS)
        counters.take(connection, name_key, PER_NAME)
        counters.take(connection, pair_key, PER_NAME_AND_ADDRESS)
        return users.credentials(connection, name)

    def forgive(connection: Connection) -> None:
        counters.give_back(connection, address_key)
        counters.give_back(connection, name_key)
        counters.reset(connection, pair_key)

    async with _turns.of(address):
        found = await store.database.write(count_attempt)
        loop = asyncio.get_running_loop()
        is_right = await loop.run_in_executor(_hashing, _verify, found[1] if found else None, password)
    if not (found and is_right):
        # An unknown name stays out of the log: it is often a password typed in the wrong field.
        store.audit.tally("sign_in.failed", address, found[0].name if found else "")
        return None
    await store.database.write(forgive)
    return found


def _verify(password_hash: str | None, password: str) -> bool:
    decoy = _decoy_hash()  # an unknown name costs the same time as a wrong password
    try:
        return _hasher.verify(password_hash or decoy, _normalized(password))
    except VerificationError:
        return False


@cache
def _decoy_hash() -> str:
    return _hasher.hash(secrets.token_hex())


def _normalized(password: str) -> str:
    return unicodedata.normalize("NFKC", password)


def _name_key(store: Store, name: str) -> str:
    return f"sign-in-as:{store.mac('sign-in name', users.normalized(name))}"
