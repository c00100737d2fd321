"""Requests of the device flow (RFC 8628), from the device's question to the person's answer."""

import re
import secrets
import time
from typing import Any

from sqlalchemy import Connection, Row, delete, select, update

from mcpweir_core.durations import MINUTE
from mcpweir_core.encoding import digest
from mcpweir_core.storage.database import upsert
from mcpweir_core.storage.schema import devices
from mcpweir_core.storage.store import Store

LIFETIME = 10 * MINUTE
POLL_SECONDS = 5

_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # section 6.1: they spell no word, and none looks like a digit

Device = Row[Any]


def add(connection: Connection, store: Store, device_code: str, **values: str | None) -> str:
    """Return the user code."""
    while True:
        letters = "".join(secrets.choice(_LETTERS) for _ in range(8))
        row = {**values, "code_hash": digest(device_code), "user_code_hash": _hashed(store, letters)}
        dates = {"polled_at": 0, "expires_at": time.time() + LIFETIME}
        new = upsert(connection, devices).values(**row, **dates, status="waiting").on_conflict_do_nothing()
        if connection.execute(new.returning(devices.c.code_hash)).first():
            return f"{letters[:4]}-{letters[4:]}"


def waiting(connection: Connection, store: Store, user_code: str) -> Device | None:
    found = select(devices).filter_by(user_code_hash=_hashed(store, user_code), status="waiting")
    return connection.execute(found.where(devices.c.expires_at > time.time()).with_for_update()).first()


def lock(connection: Connection, device_code: str) -> Device | None:
    return connection.execute(
        select(devices).filter_by(code_hash=digest(device_code)).with_for_update()
    ).first()


def change(connection: Connection, device: Device, **values: object) -> None:
    connection.execute(update(devices).filter_by(code_hash=device.code_hash).values(values))


def remove(connection: Connection, device: Device) -> None:
    connection.execute(delete(devices).filter_by(code_hash=device.code_hash))


def grant_key(device: Device) -> str:
    """As a grant's `code_hash`. No digest has this form, so no authorization code can find that grant."""
    return f"device:{device.code_hash}"


def _hashed(store: Store, typed: str) -> str:
    return store.mac("user code", re.sub(r"[\W_]", "", typed.upper()))
