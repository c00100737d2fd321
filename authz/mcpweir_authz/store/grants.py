"""Grants. A grant is one authorization: its code, and then its line of refresh tokens."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from authlib.oauth2.rfc6749 import AuthorizationCodeMixin, TokenMixin
from sqlalchemy import Connection, Row, Select, bindparam, insert, select, update

from mcpweir_core.encoding import new_id
from mcpweir_core.storage.schema import grants, users


@dataclass(frozen=True)
class Grant(AuthorizationCodeMixin, TokenMixin):
    id: str
    user_id: str
    client_id: str
    resource: str  # in canonical form
    scope: str
    auth_time: float
    code_hash: str
    code_challenge: str
    redirect_uri: str | None  # as sent, so None if the request left it out
    nonce: str | None
    created_at: float
    expires_at: float
    redeemed: bool = False
    client_authenticated: bool = False
    refresh_hash: str | None = None
    previous_refresh_hash: str | None = None
    rotation_salt: str | None = None
    rotated_at: float | None = None
    key_thumbprint: str | None = None  # of the DPoP key that its code or refresh token is bound to

    # What authlib asks of a code and of a refresh token.
    code_challenge_method = "S256"

    def get_redirect_uri(self) -> str | None:
        return self.redirect_uri

    def get_scope(self) -> str:
        return self.scope

    def check_client(self, client: Any) -> bool:
        return bool(client.id == self.client_id)


_BY_ID = select(grants).where(grants.c.id == bindparam("key")).with_for_update()
_BY_CODE = select(grants).where(grants.c.code_hash == bindparam("key")).with_for_update()
_UPDATE = update(grants).where(grants.c.id == bindparam("key"))


def without_code(
    key: str,
    user_id: str,
    client_id: str,
    resource: str,
    scopes: Iterable[str],
    auth_time: float,
    expires_at: float,
    *,
    redeemed: bool = False,
) -> Grant:
    """For the flows that have no authorization code. `key` stands in for its hash, and is not a digest."""
    return Grant(
        id=new_id(),
        user_id=user_id,
        client_id=client_id,
        resource=resource,
        scope=" ".join(scopes),
        auth_time=auth_time,
        code_hash=key,
        code_challenge="",
        redirect_uri=None,
        nonce=None,
        created_at=time.time(),
        expires_at=expires_at,
        redeemed=redeemed,
    )


def add(connection: Connection, grant: Grant) -> None:
    connection.execute(insert(grants).values(asdict(grant)))


def find(connection: Connection, grant_id: str) -> Grant | None:
    return _grant(connection.execute(select(grants).where(grants.c.id == grant_id)).first())


def lock(connection: Connection, grant_id: str) -> Grant | None:
    return _grant(connection.execute(_BY_ID, {"key": grant_id}).first())


def lock_by_code(connection: Connection, code_hash: str) -> Grant | None:
    return _grant(connection.execute(_BY_CODE, {"key": code_hash}).first())


def change(connection: Connection, grant: Grant, **values: object) -> None:
    connection.execute(_UPDATE, {"key": grant.id, **values})


def exists(connection: Connection, /, **equal_to: str) -> bool:
    return connection.execute(select(grants.c.id).filter_by(**equal_to).limit(1)).first() is not None


def live(connection: Connection, /, **equal_to: str) -> list[tuple[Grant, str]]:
    """Each grant in force, with the name of its user."""
    return _with_names(connection, _in_force(equal_to).order_by(grants.c.created_at))


def latest(connection: Connection, limit: int, /, **equal_to: str) -> list[tuple[Grant, str]]:
    """Those that were made or refreshed last, as they expire last."""
    return _with_names(connection, _in_force(equal_to).order_by(grants.c.expires_at.desc()).limit(limit))


def _in_force(equal_to: dict[str, str]) -> Select[*tuple[Any, ...]]:
    # A user has few grants and a server has many, which SQLite does not know. `+ ""` hides an index from it.
    columns = {name: grants.c[name] + "" if "user_id" in equal_to else grants.c[name] for name in equal_to}
    columns["user_id"] = grants.c.user_id
    return (
        select(grants, users.c.name)
        .join_from(grants, users)
        # A device's grant counts from the consent, since the device can put off fetching its tokens.
        .where(grants.c.redeemed | (grants.c.code_challenge == ""), grants.c.expires_at > time.time())
        .where(*(columns[name] == value for name, value in equal_to.items()))
    )


def _with_names(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[tuple[Grant, str]]:
    rows = connection.execute(query)
    return [(Grant(**dict(zip(grants.c.keys(), row[:-1], strict=True))), row.name) for row in rows]


def _grant(row: Row[Any] | None) -> Grant | None:
    return Grant(**row._asdict()) if row else None
