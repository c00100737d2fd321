"""`mcpweir handles`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath, Format, OutputFormat
from mcpweir.cli.policy_inputs import caller_from
from mcpweir_core.errors import OperatorError

if TYPE_CHECKING:
    from mcpweir.config import Config
    from mcpweir_core.storage.store import Store
    from mcpweir_policies.shields.owners import Owners

app = options.group("Say who owns the handles that a server gave out before its shield was in force.")

Server = Annotated[str, typer.Argument(help="A server behind the gateway.")]
Kind = Annotated[str, typer.Argument(help="The id of an entry under `shields.handles`.")]
Handles = Annotated[
    list[str] | None, typer.Argument(metavar="[HANDLE]...", help="Or `-`, for one on each line of stdin.")
]
User = Annotated[str | None, typer.Option(metavar="NAME", help="The owner.")]
Machine = Annotated[str | None, typer.Option("--client", metavar="ID", help="The owner, if it is a machine.")]


@app.command()
def adopt(
    server: Server,
    kind: Kind,
    handles: Handles = None,
    user: User = None,
    client: Machine = None,
    group: Annotated[list[str] | None, typer.Option(help="Its members may use them too. Repeatable.")] = None,
    take_over: Annotated[bool, typer.Option("--take-over", help="Even from another owner.")] = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Give handles an owner. For those that they own already, this sets the groups."""
    from mcpweir_policies.shields.owners import TakenError

    if bool(user) == bool(client):
        raise OperatorError("Give one of --user and --client.")
    given, groups = _given(kind, handles), options.checked_groups(group)
    what = f"{len(given)} of {server}/{kind} to {user or client}"
    with options.opened(config, "handles.adopted", what) as (loaded, store):
        owners = _owners(config, loaded, store, server, kind, user, client)
        if owners.kinds[kind].ends_with_process and loaded.settings.servers[owners.server].command:
            raise OperatorError(f"A {kind} ends with the server's process, so there are none to adopt.")
        try:
            with store.database.transaction() as connection:
                owners.adopt(connection, given, groups, takes_over=take_over)
        except TakenError:
            raise OperatorError(
                "Someone else owns one of them, so none was adopted. See --take-over."
            ) from None
    typer.echo(f"{user or client} now owns {_counted(len(given))}.")


@app.command()
def release(
    server: Server,
    kind: Kind,
    handles: Handles = None,
    every: Annotated[bool, typer.Option("--all", help="As after the server has lost its data.")] = False,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Whose process, if each has one.")] = None,
    client: Annotated[str | None, typer.Option(metavar="ID", help="The same, for a machine.")] = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Take the owner from handles whose objects were deleted behind the gateway's back."""
    if every and (handles or user or client):
        raise OperatorError("--all is for every handle of every owner. Give it alone.")
    given = set() if every else _given(kind, handles)
    with options.opened(config, "handles.released", f"{len(given) or 'all'} of {server}/{kind}") as (
        loaded,
        store,
    ):
        owners = _owners(config, loaded, store, server, kind, user, client)
        if loaded.settings.servers[owners.server].is_per_user and not (every or user or client):
            raise OperatorError(f"Each user of {server} has handles of their own. Give --user or --client.")
        with store.database.transaction() as connection:
            count = owners.forget_all(connection, kind) if every else owners.forget(connection, given)
            if count < len(given):
                raise OperatorError(f"{_counted(len(given) - count)} had no owner, so none was released.")
    typer.echo(f"Released {_counted(count)}.")


@app.command("list")
def list_owners(output: OutputFormat = Format.TEXT, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Count the handles of each owner. The handles themselves are not stored."""
    from mcpweir_policies.shields.owners import census

    options.print_rows(config, census, output, "No handle has an owner.")


def _given(kind: str, handles: list[str] | None) -> set[tuple[str, str]]:
    listed = sys.stdin.read().split("\n") if handles == ["-"] else handles or []
    if not (given := {(kind, each.removesuffix("\r")) for each in listed if each.strip()}):
        raise OperatorError("Name the handles, or give `-` and pass them on stdin.")
    return given


def _owners(
    path: Path, config: "Config", store: "Store", name: str, kind: str, user: str | None, client: str | None
) -> "Owners":
    from mcpweir_core.yaml_file import nearest
    from mcpweir_policies.engine import Policy
    from mcpweir_policies.shields.owners import Owners

    server = options.server_named(config, name).name
    if server not in config.behind_gateway:
        raise OperatorError(f"{server} is not behind the gateway, so it has no shields.")
    shields = Policy.load(config.policy_files.policy, config.behind_gateway).file.shields
    kinds = shields.kinds if shields else {}
    if kind not in kinds:
        raise OperatorError(f"The policy has no handle {kind!r}. {nearest(kind, list(kinds))}")
    caller = caller_from(path, user, client, None, None)
    return Owners(store.mac, kinds, server, caller, caller.id * config.settings.servers[server].is_per_user)


def _counted(count: int) -> str:
    return f"{count:,} handle{'' if count == 1 else 's'}"
