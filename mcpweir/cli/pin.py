"""`mcpweir pin`."""

from typing import Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath
from mcpweir_core.errors import OperatorError

_COLOURS = {"  +": "green", "  -": "red"}


def pin(
    servers: Annotated[list[str] | None, typer.Argument(help="Without any, all behind the gateway.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and exit 1 if anything differs.")
    ] = False,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose connected accounts to list with.")
    ] = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Show how the servers' definitions have changed, and record them in mcpweir.lock."""
    import asyncio

    from mcpweir import pinning
    from mcpweir.config import Config
    from mcpweir_policies.pins import Lock

    loaded = Config.load(config)
    names = list(dict.fromkeys(options.server_named(loaded, name).name for name in servers or ()))
    if not loaded.behind_gateway or not set(names).issubset(loaded.behind_gateway):
        raise OperatorError("Only a server with `upstream:` or `command:` can be pinned.")
    path = loaded.policy_files.lock
    lock = Lock.load(path)
    pinned, failures, has_changed = dict(lock.servers), [], False
    for name, outcome in asyncio.run(
        pinning.read_servers(loaded, names or loaded.behind_gateway, user)
    ).items():
        if isinstance(outcome, str):
            failures.append(outcome)
            continue
        lines = list(pinning.differences(name, lock.pins_of(name), outcome))
        for line in lines:
            typer.secho(line, fg=_COLOURS.get(line[:3]), bold=not line.startswith(" "))
        if lines or lock.pins_of(name) is None:
            pinned = {other: pins for other, pins in pinned.items() if other.lower() != name.lower()}
            pinned[name], has_changed = outcome, True
    if has_changed and not check:
        Lock(version=1, servers=dict(sorted(pinned.items()))).save(path)
        typer.echo(f"Wrote {path}.", err=True)
    if failures:
        raise OperatorError("\n".join([*failures, "What was pinned for these servers stays as it was."]))
    if not has_changed:
        typer.echo(f"{path} is up to date.", err=True)
    elif check:
        raise typer.Exit(1)
