"""Fill a store with users and grants, as a large company would over time."""

import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection, Text, cast, func, insert, literal, select

from mcpweir_authz.grants import refresh_token
from mcpweir_authz.settings import TokenSettings
from mcpweir_authz.store import grants
from mcpweir_core.durations import DAY
from mcpweir_core.storage import schema
from mcpweir_core.storage.store import Store

GRANTS_PER_USER = 50
RUN = 64  # clients take turns in runs, so that a small store has only `app-0`


def fill(store: Store, count: int, servers: int, resource_prefix: str, clients: int = 100) -> None:
    """Users are `user-N`, clients `app-N` and servers `server-N`. Each has an even share of the grants."""
    now, users = time.time(), max(1, count // GRANTS_PER_USER)
    common = {"password_hash": "none", "groups": ["staff"], "created_at": now}
    with store.database.transaction() as connection:
        if store.database.is_sqlite:
            connection.exec_driver_sql("PRAGMA cache_size=-1000000")  # only to fill it sooner
        connection.execute(
            insert(schema.users), [{"id": f"user:{n}", "name": f"user-{n}", **common} for n in range(users)]
        )
        numbers = select(literal(0).label("n")).cte(recursive=True)
        numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < count - 1))
        number = numbers.c.n

        def named(prefix: str, index: Any) -> Any:
            return literal(prefix) + cast(index, Text)

        def random_hex() -> Any:
            if store.database.is_sqlite:
                return func.lower(func.hex(func.randomblob(16)), type_=Text)
            return func.md5(cast(func.random(), Text), type_=Text)

        columns = {
            "id": random_hex(),
            "user_id": named("user:", number // 3 % users),
            "client_id": named("app-", number // RUN % clients),
            "resource": named(f"{resource_prefix}server-", number % servers),
            **{name: random_hex() + random_hex() for name in ("code_hash", "code_challenge", "refresh_hash")},
            **dict.fromkeys(("auth_time", "created_at"), literal(now)),
            "expires_at": literal(now + DAY) + number % DAY,
            "scope": literal("use"),
            "redirect_uri": literal("http://127.0.0.1/callback"),
            "redeemed": literal(True),
            "client_authenticated": literal(False),
        }
        connection.execute(insert(schema.grants).from_select(list(columns), select(*columns.values())))
        if not store.database.is_sqlite:
            connection.exec_driver_sql("ANALYZE")  # as autovacuum would


def refresh_tokens(store: Store, client_id: str, count: int) -> Sequence[str]:
    """Of grants that lie anywhere in the table."""
    server: Any = SimpleNamespace(store=store, settings=TokenSettings())

    def begin(connection: Connection, grant_id: str) -> str:
        return refresh_token.begin(connection, server, grants.find(connection, grant_id))

    ids = select(schema.grants.c.id).filter_by(client_id=client_id).order_by(func.random()).limit(count)
    with store.database.transaction() as connection:
        return [begin(connection, grant_id) for grant_id in connection.scalars(ids).all()]
