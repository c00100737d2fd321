"""Time-based one-time codes (RFC 6238) as a local user's second factor."""

import hmac
import time

import pyotp
from sqlalchemy import Connection, select, update

from mcpweir_authz.store.users import User
from mcpweir_core.durations import DAY, MINUTE
from mcpweir_core.storage import counters
from mcpweir_core.storage.counters import Limit
from mcpweir_core.storage.schema import users
from mcpweir_core.storage.store import Store

# Only somebody who has the password gets as far as these, so no stranger can use them up.
LIMITS = (Limit(5, 15 * MINUTE), Limit(20, DAY))
_STEP_SECONDS = 30


def new_secret() -> str:
    return pyotp.random_base32()


def setup_uri(secret: str, user: User, site_name: str) -> str:
    return pyotp.TOTP(secret).provisioning_uri(user.name, issuer_name=site_name)


def is_set(connection: Connection, user: User) -> bool:
    return bool(
        connection.scalar(select(users.c.sealed_second_factor.is_not(None)).where(users.c.id == user.id))
    )


def add(connection: Connection, store: Store, user: User, secret: str, code: str) -> bool:
    """False unless the code shows that their app has the secret, and they have no second factor yet."""
    step = _step_of(secret, code)
    if step is None:
        return False
    sealed = store.master_key.seal(secret.encode(), _purpose(user))
    without = update(users).where(users.c.id == user.id, users.c.sealed_second_factor.is_(None))
    return bool(
        connection.execute(without.values(sealed_second_factor=sealed, second_factor_step=step)).rowcount
    )


def remove(connection: Connection, user: User) -> None:
    connection.execute(update(users).where(users.c.id == user.id).values(sealed_second_factor=None))
    lift_throttle(connection, user)


def spend_code(connection: Connection, store: Store, user: User, code: str) -> bool:
    """Commit also if it returns False, so that the guess counts. Raises LimitReachedError."""
    keys = [f"{_throttle(user)}{limit.seconds}" for limit in LIMITS]
    for key, limit in zip(keys, LIMITS, strict=True):
        counters.take(connection, key, limit)
    sealed = connection.scalar(select(users.c.sealed_second_factor).where(users.c.id == user.id))
    step = sealed and _step_of(store.master_key.unseal(sealed, _purpose(user)).decode(), code)
    # Section 5.2: a code that was seen over a shoulder must not work a second time.
    unspent = update(users).where(users.c.id == user.id, users.c.second_factor_step < (step or 0))
    if not connection.execute(unspent.values(second_factor_step=step or 0)).rowcount:
        store.audit.note("second_factor.failed", user=user.id, name=user.name)
        return False
    for key in keys:
        counters.give_back(connection, key)
    return True


def lift_throttle(connection: Connection, user: User) -> None:
    counters.reset_all(connection, _throttle(user))


def _step_of(secret: str, code: str) -> int | None:
    now, typed, codes = int(time.time()) // _STEP_SECONDS, "".join(code.split()).encode(), pyotp.TOTP(secret)
    nearby = (now + 1, now, now - 1)
    return next(
        (step for step in nearby if hmac.compare_digest(codes.generate_otp(step).encode(), typed)), None
    )


def _throttle(user: User) -> str:
    return f"second-factor:{user.id}:"


def _purpose(user: User) -> str:
    return f"second factor {user.id}"
