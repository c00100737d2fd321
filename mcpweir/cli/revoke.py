"""`mcpweir revoke`."""

from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath
from mcpweir_core.errors import OperatorError

if TYPE_CHECKING:
    from mcpweir_core.tokens.trust import Target

Names = list[str] | None


def revoke(
    user: Annotated[
        Names, typer.Option(metavar="NAME", help="A user's tokens, sessions and accounts.")
    ] = None,
    client: Annotated[Names, typer.Option(metavar="ID", help="A client's tokens, for all its users.")] = None,
    server: Annotated[
        Names, typer.Option(metavar="NAME", help="All tokens and accounts for a server.")
    ] = None,
    grant: Annotated[Names, typer.Option(metavar="ID", help="One authorization; see `grant list`.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every token, session and account.")] = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """End what was issued so far. People can sign in again, and machines can ask again."""
    from mcpweir_authz.revoking import identifier_of
    from mcpweir_authz.store import head, revocations

    given: dict[Target, Names] = {"user": user, "client": client, "server": server, "grant": grant}
    given["issuer"] = [""] if everything else None
    chosen = [(target, names) for target, names in given.items() if names]
    if len(chosen) != 1:
        raise OperatorError("Give one of --user, --client, --server, --grant and --all.")
    target, names = chosen[0]
    what = "everything" if everything else f"{target} {', '.join(names)}"
    with (
        options.opened(config, "revoked", what) as (loaded, store),
        store.database.transaction() as connection,
    ):
        head.advance(connection)
        fleet, workloads = loaded.fleet, loaded.settings.workloads
        identifiers = [identifier_of(connection, fleet, workloads, target, name) for name in names]
        ended = sum(revocations.revoke(connection, target, identifier) for identifier in identifiers)
    typer.echo(f"Revoked {what}: all access tokens so far, and {ended} grant{'' if ended == 1 else 's'}.")
