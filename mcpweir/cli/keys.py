"""`mcpweir keys`."""

from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath, Format, OutputFormat
from mcpweir_core.errors import OperatorError

if TYPE_CHECKING:
    from sqlalchemy import Connection

app = options.group("Manage the signing keys and the master key.")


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


@app.command()
def rotate_master(config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Seal everything with a new master key. Servers can keep running, and tokens keep working."""
    import os

    from mcpweir.operations import master_key_rotation as rotation
    from mcpweir_core.storage.master_key import PREVIOUS_VARIABLE, VARIABLE, retired_path

    with options.opened(config, "keys.master_rotated") as (loaded, store):
        if VARIABLE not in os.environ:
            moved = rotation.rotate_key_file(store, path := loaded.state_folder / "master.key")
            advice = f"Back up {path}. Only earlier backups need {retired_path(path, '*')}."
        elif rotation.is_settled(store):
            raise OperatorError(
                f"Everything is sealed with {VARIABLE} already. To replace it, set it to a new key and "
                f"{PREVIOUS_VARIABLE} to this one, on every replica first."
            )
        else:
            moved = rotation.settle(store)
            advice = f"Remove {PREVIOUS_VARIABLE}. Only earlier backups need that key."
    typer.echo(f"Sealed {moved:,} values with the master key {store.master_key.sealing.id}. {advice}")
    typer.echo("If the old key leaked, also run `mcpweir keys revoke` and `mcpweir revoke --all`.")
