"""Signing keys. Each algorithm has an active key and a next one, which is published ahead of its use.

A retired key stays published until the tokens that it signed have expired.
"""

import time
from collections.abc import Sequence
from typing import Any, get_args

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from sqlalchemy import Connection, Row, delete, insert, select, update

from mcpweir_authz.settings import TOKEN_HORIZON, Algorithm
from mcpweir_authz.store import head, revocations
from mcpweir_core.encoding import new_id
from mcpweir_core.errors import OperatorError
from mcpweir_core.storage.master_key import MasterKey
from mcpweir_core.storage.schema import signing_keys as keys

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


def rows(connection: Connection) -> Sequence[Row[Any]]:
    return connection.execute(select(keys).order_by(keys.c.state, keys.c.algorithm, keys.c.changed_at)).all()


def unseal(row: Row[Any], master_key: MasterKey) -> PrivateKey:
    der = master_key.unseal(row.sealed_key, _purpose(row.kid))
    # The seal already proves that we made the key, and checking an RSA key takes tens of milliseconds.
    key = serialization.load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True)
    if not isinstance(key, PrivateKey):
        raise TypeError(f"Signing key {row.kid} is of an unknown type.")
    return key


def replenish(connection: Connection, master_key: MasterKey) -> None:
    head.advance(connection)
    for algorithm in get_args(Algorithm):
        while True:
            states = set(connection.scalars(select(keys.c.state).where(keys.c.algorithm == algorithm)))
            if "next" not in states:
                _add_next(connection, master_key, algorithm)
            elif "active" not in states:
                waiting = update(keys).where(keys.c.algorithm == algorithm, keys.c.state == "next")
                connection.execute(waiting.values(state="active", changed_at=time.time()))
            else:
                break


def rotate(connection: Connection, master_key: MasterKey) -> None:
    head.advance(connection)
    connection.execute(
        update(keys).where(keys.c.state == "active").values(state="retired", changed_at=time.time())
    )
    replenish(connection, master_key)


def revoke(connection: Connection, master_key: MasterKey, kid: str | None) -> list[str]:
    """Withdraw one key, or all of them, with no overlap."""
    head.advance(connection)
    revoked = [row.kid for row in rows(connection) if kid in (None, row.kid)]
    if not revoked:
        raise OperatorError(f"There is no key {kid!r}. `mcpweir keys list` shows them.")
    for each in revoked:
        revocations.revoke(connection, "key", each)
    connection.execute(delete(keys).where(keys.c.kid.in_(revoked)))
    replenish(connection, master_key)
    return revoked


def maintain(connection: Connection, master_key: MasterKey, lifetime: int) -> None:
    """Rotate keys that are due, and drop those that no live token can name."""

    def older_than(state: str, seconds: int) -> list[str]:
        due = select(keys.c.kid).where(keys.c.state == state, keys.c.changed_at < time.time() - seconds)
        return list(connection.scalars(due))

    if older_than("active", lifetime) or older_than("retired", TOKEN_HORIZON):
        head.advance(connection)  # from here on, another worker has either finished or not begun
        connection.execute(delete(keys).where(keys.c.kid.in_(older_than("retired", TOKEN_HORIZON))))
        if older_than("active", lifetime):
            rotate(connection, master_key)


def _add_next(connection: Connection, master_key: MasterKey, algorithm: str) -> None:
    key = (
        ec.generate_private_key(ec.SECP256R1())
        if algorithm == "ES256"
        else rsa.generate_private_key(65537, 2048)
    )
    der = key.private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    kid = new_id()[:16]
    sealed = master_key.seal(der, _purpose(kid))
    connection.execute(
        insert(keys).values(
            kid=kid, algorithm=algorithm, state="next", sealed_key=sealed, changed_at=time.time()
        )
    )


def _purpose(kid: str) -> str:
    return f"signing key {kid}"
