"""`mcpweir rehome`."""

from typing import Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath
from mcpweir_core.errors import OperatorError
from mcpweir_core.text import visible


def rehome(
    server: Annotated[str, typer.Argument(help="A stdio server whose replica has lost its folder.")],
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Let the next replica that gets a request serve a server, without the state that it had."""
    from mcpweir_gateway import homes

    with (
        options.opened(config, "server.rehomed", server) as (loaded, store),
        store.database.transaction() as connection,
    ):
        name = options.server_named(loaded, server).name
        host = homes.release(connection, name)
        if host is None:
            raise OperatorError(f"No replica holds {name!r}.")
    typer.echo(f"{name} has left {visible(host, 200)}. The next replica to get a request for it takes it.")
