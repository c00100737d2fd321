"""Users of an identity provider. They are keyed by issuer and subject, and their name is only for show."""

import re
import time
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, select, update

from mcpweir_authz.providers.identity_provider import IdentityProvider, Person
from mcpweir_authz.store import accounts, head, revocations, users
from mcpweir_authz.store.users import COLUMNS, User
from mcpweir_core.durations import DAY
from mcpweir_core.encoding import digest, new_id
from mcpweir_core.storage import schema
from mcpweir_core.storage.database import upsert
from mcpweir_core.storage.master_key import MasterKey

_PROVIDER_SESSION_LIFETIME = 30 * DAY
_table = schema.users


class Due(NamedTuple):
    user: User
    issuer: str
    subject: str
    sealed_token: bytes


def find(connection: Connection, issuer: str, subject: str) -> User | None:
    row = connection.execute(select(*COLUMNS).filter_by(issuer=issuer, subject=subject)).first()
    return User(*row) if row else None


def find_or_add(connection: Connection, provider: IdentityProvider, person: Person) -> User:
    """A new one is in no group until the provider has vouched for them."""
    user_id = f"user:{new_id()}"
    name = _name(provider, person.name or person.subject)
    for candidate in (name, f"{name}~{user_id[5:13]}"):
        if user := find(connection, person.issuer, person.subject):
            return user
        row = {"id": user_id, "name": candidate, "password_hash": "", "groups": [], "vouched_until": 0}  # nosec B105
        row |= {"issuer": person.issuer, "subject": person.subject, "created_at": time.time()}
        connection.execute(upsert(connection, _table).values(row).on_conflict_do_nothing())
    return User(
        *connection.execute(select(*COLUMNS).filter_by(issuer=person.issuer, subject=person.subject)).one()
    )


def vouch(
    connection: Connection,
    key: MasterKey,
    provider: IdentityProvider,
    user: User,
    groups: list[str],
    refresh_token: str | None,
) -> None:
    """Hold the head first. Without a new refresh token the last one stays, as Google gives only one."""
    if not set(groups).issuperset(user.groups):
        revocations.revoke(connection, "user", user.id, keeps_accounts=True)
    recheck_at, vouched_until = provider.next_dates()
    values: dict[str, Any] = {"groups": groups, "recheck_at": recheck_at, "vouched_until": vouched_until}
    if refresh_token:
        values["sealed_provider_token"] = key.seal(refresh_token.encode(), _purpose(user.id))
    _change(connection, user.id, **values)


def sign_out(connection: Connection, user_id: str) -> None:
    """The provider no longer stands for them. That may be only a logout, so their accounts get some days."""
    revocations.revoke(connection, "user", user_id, keeps_accounts=True)
    accounts.retire(connection, after=accounts.GRACE, user_id=user_id)
    _change(connection, user_id, vouched_until=0, recheck_at=None, sealed_provider_token=None)


def sign_out_all_but(connection: Connection, issuers: Collection[str]) -> None:
    """For a provider that has left the config."""
    stranded = select(_table.c.id).where(
        _table.c.issuer.not_in(issuers), _table.c.vouched_until > time.time()
    )
    for user_id in connection.scalars(stranded).all():
        sign_out(connection, user_id)


def can_be_rechecked(connection: Connection, user_id: str) -> bool:
    is_waiting = _table.c.sealed_provider_token.is_not(None) & _table.c.recheck_at.is_not(None)
    return bool(connection.scalar(select(is_waiting).where(_table.c.id == user_id)))


def take_due(connection: Connection, issuers: Collection[str], limit: int, retry_after: float) -> list[Due]:
    """Each goes to one worker, since a provider may end a grant whose refresh token comes twice."""
    now, taken = time.time(), []
    rows = connection.execute(
        select(*COLUMNS, _table.c.issuer, _table.c.subject, _table.c.sealed_provider_token)
        .where(_table.c.recheck_at <= now, _table.c.issuer.in_(issuers))
        .order_by(_table.c.recheck_at)
        .limit(limit)
        .with_for_update(skip_locked=True, key_share=True)
    )
    for row in rows.all():
        if row.sealed_provider_token and _holds_anything(connection, row.id):
            taken.append(Due(User(*row[: len(COLUMNS)]), *row[len(COLUMNS) :]))
            _change(connection, row.id, recheck_at=now + retry_after)
        else:
            _change(connection, row.id, recheck_at=None, sealed_provider_token=None)
    return taken


def any_due(connection: Connection, issuers: Collection[str]) -> bool:
    due = select(_table.c.id).where(_table.c.recheck_at <= time.time(), _table.c.issuer.in_(issuers))
    return connection.execute(due.limit(1)).first() is not None


def still_due(connection: Connection, due: Due) -> User | None:
    """Unless they have signed in or out since, which is newer than what the check found."""
    unchanged = select(*COLUMNS).filter_by(id=due.user.id, vouched_until=due.user.vouched_until)
    row = connection.execute(unchanged.with_for_update(key_share=True)).first()
    return User(*row) if row else None


def refresh_token_of(due: Due, key: MasterKey) -> str:
    return key.unseal(due.sealed_token, _purpose(due.user.id)).decode()


def keep_refresh_token(connection: Connection, key: MasterKey, due: Due, refresh_token: str) -> None:
    if still_due(connection, due):
        _change(
            connection,
            due.user.id,
            sealed_provider_token=key.seal(refresh_token.encode(), _purpose(due.user.id)),
        )


def lock_for(connection: Connection, person: Person) -> None:
    """Before `vouch`: the head is taken first, and for writing only if a lost group will revoke."""
    user = find(connection, person.issuer, person.subject)
    (head.advance if user and not set(person.groups).issuperset(user.groups) else head.hold)(connection)


def note_session(connection: Connection, issuer: str, sid: object, user: User) -> None:
    row = {"user_id": user.id, "expires_at": time.time() + _PROVIDER_SESSION_LIFETIME}
    connection.execute(
        upsert(connection, schema.provider_sessions)
        .values(sid_hash=digest(ascii((issuer, sid))), **row)
        .on_conflict_do_update(index_elements=["sid_hash"], set_=row)
    )


def owner_of_session(connection: Connection, issuer: str, sid: object) -> User | None:
    sessions = schema.provider_sessions
    user_id = connection.scalar(select(sessions.c.user_id).filter_by(sid_hash=digest(ascii((issuer, sid)))))
    return users.find(connection, user_id) if user_id else None


def _holds_anything(connection: Connection, user_id: str) -> bool:
    return any(
        connection.execute(
            select(table.c.user_id)
            .where(table.c.user_id == user_id, table.c.expires_at > time.time())
            .limit(1)
        ).first()
        for table in (schema.grants, schema.sessions)
    )


def _change(connection: Connection, user_id: str, **values: object) -> None:
    connection.execute(update(_table).where(_table.c.id == user_id).values(values))


def _name(provider: IdentityProvider, claimed: str) -> str:
    """No local name has a slash, so nobody can take a local user's place in a rule."""
    return f"{provider.name}/" + re.sub(r"[^\w.@+'-]", "_", users.normalized(claimed[:100]))[:100]


def _purpose(user_id: str) -> str:
    return f"provider token {user_id}"
