"""Users. Those of an identity provider have more in `identities`."""

import re
import time
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from mcpweir_authz.store import head, revocations
from mcpweir_core.encoding import new_id
from mcpweir_core.errors import OperatorError
from mcpweir_core.storage.schema import users

# No colon, so that no name reads as the id of a user or of a machine.
_NAME = re.compile(r"\w[\w.@+'-]{0,127}")
NAMESAKE = "~"  # in the name of a provider's user who came second with it


class User(NamedTuple):
    id: str  # random, so it is never given to a second person of the same name
    name: str
    groups: list[str]
    vouched_until: float | None = None  # by their identity provider. None for a local user

    @property
    def is_federated(self) -> bool:
        return self.vouched_until is not None

    @property
    def has_lapsed(self) -> bool:
        return self.vouched_until is not None and self.vouched_until <= time.time()


COLUMNS = (users.c.id, users.c.name, users.c.groups, users.c.vouched_until)
_BY_ID = select(*COLUMNS).where(users.c.id == bindparam("id"))  # built once, since each refresh asks


def normalized(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().lower()


def add(connection: Connection, name: str, password_hash: str, groups: Iterable[str]) -> User:
    user = User(f"user:{new_id()}", normalized(name), sorted(set(groups)))
    if not _NAME.fullmatch(user.name):
        raise OperatorError("A user name is up to 128 letters, digits and . @ + ' - _ characters.")
    head.advance(connection)
    if credentials(connection, name):
        raise OperatorError(f"User {user.name!r} exists. Change it with `mcpweir user edit`.")
    connection.execute(
        insert(users).values(**user._asdict(), password_hash=password_hash, created_at=time.time())
    )
    return user


def credentials(connection: Connection, name: str) -> tuple[User, str] | None:
    if not _NAME.fullmatch(normalized(name)):
        return None
    row = connection.execute(
        select(*COLUMNS, users.c.password_hash).where(users.c.name == normalized(name))
    ).first()
    return (User(*row[:-1]), row.password_hash) if row else None


def named(connection: Connection, name: str) -> User:
    """By name or by id."""
    user = find(connection, name) or find_by_name(connection, name)
    if user and user.is_federated and user.id != name:
        prefix = users.c.name.startswith(user.name + NAMESAKE, autoescape=True)
        if others := connection.scalars(select(users.c.id).where(prefix)).all():
            raise OperatorError(
                f"Several users call themselves {name!r}. Give an id: {', '.join([user.id, *others])}."
            )
    if user is None:
        raise OperatorError(f"There is no user {name!r}. `mcpweir user list` shows them.")
    return user


def find_by_name(connection: Connection, name: str) -> User | None:
    row = connection.execute(select(*COLUMNS).where(users.c.name == normalized(name))).first()
    return User(*row) if row else None


def find(connection: Connection, user_id: str) -> User | None:
    row = connection.execute(_BY_ID, {"id": user_id}).first()
    return User(*row) if row else None


def everyone(connection: Connection) -> list[User]:
    return [User(*row) for row in connection.execute(select(*COLUMNS).order_by(users.c.name))]


def set_groups(connection: Connection, user: User, groups: set[str]) -> bool:
    """Return whether a group was lost, which revokes the user's tokens."""
    lost = not groups.issuperset(user.groups)
    if lost:
        revocations.revoke(connection, "user", user.id)
    connection.execute(update(users).where(users.c.id == user.id).values(groups=sorted(groups)))
    return lost


def set_password(connection: Connection, user: User, password_hash: str) -> None:
    revocations.revoke(connection, "user", user.id)
    connection.execute(update(users).where(users.c.id == user.id).values(password_hash=password_hash))


def remove(connection: Connection, user: User) -> None:
    revocations.revoke(connection, "user", user.id)
    connection.execute(delete(users).where(users.c.id == user.id))
