"""`mcpweir keys`."""

from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath, Format, OutputFormat

if TYPE_CHECKING:
    from sqlalchemy import Connection

app = options.group("Manage the signing keys.")


@app.command("list")
def list_keys(output: OutputFormat = Format.TEXT, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """List the published keys."""
    from mcpweir_authz.store import signing_keys

    def read(connection: "Connection") -> options.Rows:
        return [
            {
                "kid": row.kid,
                "algorithm": row.algorithm,
                "state": row.state,
                "since": options.timestamp(row.changed_at),
            }
            for row in signing_keys.rows(connection)
        ]

    options.print_rows(config, read, output, "No keys.")


@app.command()
def rotate(config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Sign with the next keys. Tokens that were issued so far keep working."""
    from mcpweir_authz.store import signing_keys

    with options.opened(config, "keys.rotated") as (_, store), store.database.transaction() as connection:
        signing_keys.rotate(connection, store.master_key)
    typer.echo("Rotated the signing keys. The old ones stay published until their tokens have expired.")


@app.command()
def revoke(
    kid: Annotated[str | None, typer.Argument(help="The key. Without it, every key.")] = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Replace a key that may have leaked. The tokens that it signed stop working."""
    from mcpweir_authz.store import signing_keys

    with (
        options.opened(config, "keys.revoked", kid) as (_, store),
        store.database.transaction() as connection,
    ):
        revoked = signing_keys.revoke(connection, store.master_key, kid)
    typer.echo(f"Revoked {', '.join(revoked)}. New tokens are signed with other keys.")
