"""Users of an identity provider. They are keyed by issuer and subject, and their name is only for show."""

import re
import time
from collections.abc import Collection
from typing import NamedTuple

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
    retry_at: float  # its `recheck_at` for as long as nothing newer has happened


def find(connection: Connection, issuer: str, subject: str) -> User | None:
    row = connection.execute(select(*COLUMNS).filter_by(issuer=issuer, subject=subject)).first()
    return User(*row) if row else None


def find_or_add(connection: Connection, provider: IdentityProvider, person: Person) -> User:
    """A new one is in no group until the provider has vouched for them."""
    user_id = f"user:{new_id()}"
    name = _name(provider, person.name or person.subject)
    for candidate in (name, name + users.NAMESAKE + user_id[5:13]):
        if user := find(connection, person.issuer, person.subject):
            return user
        row = {"id": user_id, "name": candidate, "password_hash": "", "groups": [], "vouched_until": 0}  # nosec B105
        row |= {"issuer": person.issuer, "subject": person.subject, "created_at": time.time()}
        connection.execute(upsert(connection, _table).values(row).on_conflict_do_nothing())
    return User(
        *connection.execute(select(*COLUMNS).filter_by(issuer=person.issuer, subject=person.subject)).one()
    )


def sign_in(
    connection: Connection,
    key: MasterKey,
    provider: IdentityProvider,
    person: Person,
    refresh_token: str | None,
) -> User:
    """Call it before any other lock is taken."""
    lock_for(connection, person)
    user = find_or_add(connection, provider, person)
    if user.vouched_until and user.has_lapsed:  # or a sign-in elsewhere would bring back what had ended
        revocations.revoke(connection, "user", user.id, keeps_accounts=True)
    _regroup(connection, provider, user, person.groups)
    # What they hold stands on the last refresh token. Replacing that would hide its revocation.
    if user.has_lapsed or not (can_be_rechecked(connection, user.id) and _holds_access(connection, user.id)):
        sealed = key.seal(refresh_token.encode(), _purpose(user.id)) if refresh_token else None
        _change(connection, user.id, sealed_provider_token=sealed, recheck_at=provider.next_recheck())
    accounts.note_use(connection, user_id=user.id)
    return user


def vouch(connection: Connection, provider: IdentityProvider, user: User, groups: list[str]) -> None:
    """After a recheck, and `lock_for`."""
    _regroup(connection, provider, user, groups)
    _change(connection, user.id, recheck_at=provider.next_recheck())


def _regroup(connection: Connection, provider: IdentityProvider, user: User, groups: list[str]) -> None:
    if not set(groups).issuperset(user.groups):
        revocations.revoke(connection, "user", user.id, keeps_accounts=True)
    _change(connection, user.id, groups=groups, vouched_until=time.time() + provider.settings.lapse_after)


def sign_out(connection: Connection, user_id: str) -> None:
    """The provider no longer stands for them. That may be only a logout, so their accounts get some days."""
    revocations.revoke(connection, "user", user_id, keeps_accounts=True)
    accounts.retire(connection, after=accounts.GRACE, user_id=user_id)
    _change(connection, user_id, vouched_until=0, recheck_at=None, sealed_provider_token=None)


def sign_out_all_but(connection: Connection, issuers: Collection[str]) -> None:
    """For a provider that has left the config."""
    stranded = select(_table.c.id).where(_table.c.issuer.not_in(issuers), _table.c.vouched_until > 0)
    for user_id in connection.scalars(stranded).all():
        sign_out(connection, user_id)


def sign_out_local_users(connection: Connection) -> None:
    """For when passwords are turned off."""
    for user_id in connection.scalars(select(_table.c.id).where(_table.c.issuer.is_(None))).all():
        if _holds_access(connection, user_id):
            revocations.revoke(connection, "user", user_id, keeps_accounts=True)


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
        if row.sealed_provider_token and (
            _holds_access(connection, row.id) or accounts.live(connection, user_id=row.id)
        ):
            taken.append(
                Due(
                    User(*row[: len(COLUMNS)]),
                    row.issuer,
                    row.subject,
                    row.sealed_provider_token,
                    now + retry_after,
                )
            )
            _change(connection, row.id, recheck_at=now + retry_after)
        else:
            _change(connection, row.id, recheck_at=None, sealed_provider_token=None)
    return taken


def any_due(connection: Connection, issuers: Collection[str]) -> bool:
    due = select(_table.c.id).where(_table.c.recheck_at <= time.time(), _table.c.issuer.in_(issuers))
    return connection.execute(due.limit(1)).first() is not None


def still_due(connection: Connection, due: Due) -> User | None:
    """Unless they have been signed out since, or have another refresh token."""
    unchanged = select(*COLUMNS).filter_by(id=due.user.id, recheck_at=due.retry_at)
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
    """The head is taken first, and for writing only if something will be revoked."""
    user = find(connection, person.issuer, person.subject)
    revokes = user and (user.has_lapsed or not set(person.groups).issuperset(user.groups))
    (head.advance if revokes else head.hold)(connection)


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


def _holds_access(connection: Connection, user_id: str) -> bool:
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
