"""`mcpweir grant`."""

import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath, Format, OutputFormat
from mcpweir_core.errors import NoDatabaseError

if TYPE_CHECKING:
    from mcpweir_core.storage.database import Database

app = options.group("See who has let which client use which server.")

PAGE_SIZE = 10_000


@app.command("list")
def list_grants(
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's.")] = None,
    output: OutputFormat = Format.TEXT,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """List the grants in force, oldest first within each 10,000."""
    try:
        with options.opened(config) as (_, store):
            _print(_pages(store.database, user), output, "No grants.")
    except NoDatabaseError as error:
        _print(iter(()), output, str(error))


def _pages(database: "Database", user: str | None) -> Iterator[options.Rows]:
    """No transaction is open while a page is printed, which takes as long as its reader likes."""
    import time

    from sqlalchemy import select

    from mcpweir_authz.store.users import named
    from mcpweir_core.storage.schema import grants, users

    columns = (
        grants.c[name] for name in ("id", "client_id", "resource", "scope", "expires_at", "created_at")
    )
    # `+ 0` keeps the planner from using the index on expiry, and sorting the whole table for each page.
    is_live = grants.c.redeemed & (grants.c.expires_at + 0 > time.time())
    query = select(users.c.name, *columns).join_from(grants, users).where(is_live)
    query, after = query.order_by(grants.c.id).limit(PAGE_SIZE), ""
    if user:
        with database.connection() as connection:
            query = query.where(grants.c.user_id == named(connection, user).id)
    while True:
        with database.connection() as connection:
            rows = connection.execute(query.where(grants.c.id > after)).all()
        if not rows:
            return
        after = rows[-1].id
        yield [
            {
                "id": grant_id,
                "user": name,
                "client_id": client_id,
                "resource": resource,
                "scopes": scope.split(),
                "expires": options.timestamp(expires_at),
            }
            for name, grant_id, client_id, resource, scope, expires_at, _ in sorted(
                rows, key=lambda row: row[-1]
            )
        ]


def _print(pages: Iterator[options.Rows], output: Format, when_empty: str) -> None:
    first = next(pages, [])
    if output is Format.TEXT:
        for page in itertools.chain([first], pages):
            options.print_table(page, when_empty)
        return
    typer.echo("[", nl=False)
    for number, page in enumerate(itertools.chain([first], pages)):
        typer.echo(("," if number else "") + ",".join(f"\n  {json.dumps(row)}" for row in page), nl=False)
    typer.echo("\n]")
