"""`mcpweir user`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, AddedGroups, ConfigPath, Format, OutputFormat, RemovedGroups
from mcpweir_core.errors import OperatorError

if TYPE_CHECKING:
    from sqlalchemy import Connection

app = options.group("Manage the people who can sign in.")

PasswordStdin = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]


@app.command()
def add(
    name: str,
    group: AddedGroups = None,
    password_stdin: PasswordStdin = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Add a user. Asks for their password."""
    from mcpweir_authz.store import users

    with options.opened(config, "user.added", name, create=True) as (_, store):
        groups, password_hash = options.checked_groups(group), _new_password_hash(password_stdin)
        with store.database.transaction() as connection:
            user = users.add(connection, name, password_hash, groups)
    typer.echo(f"Added user {user.name}.")


@app.command("list")
def list_users(output: OutputFormat = Format.TEXT, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """List the users."""
    from mcpweir_authz.store import users

    def read(connection: "Connection") -> options.Rows:
        return [
            {"name": user.name, "id": user.id, "groups": user.groups} for user in users.everyone(connection)
        ]

    options.print_rows(config, read, output, "No users. Add one with `mcpweir user add NAME`.")


@app.command()
def edit(
    name: str,
    group: AddedGroups = None,
    remove_group: RemovedGroups = None,
    password: Annotated[bool, typer.Option("--password", help="Ask for a new password.")] = False,
    password_stdin: PasswordStdin = False,
    unlock: Annotated[bool, typer.Option("--unlock", help="Forget failed sign-ins.")] = False,
    reset_second_factor: Annotated[
        bool, typer.Option("--reset-second-factor", help="For a lost phone.")
    ] = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Change a local user. A new password, a lost group or a reset second factor revokes their tokens."""
    from mcpweir_authz import passwords, second_factor
    from mcpweir_authz.store import head, revocations, users

    if not (group or remove_group or password or password_stdin or unlock or reset_second_factor):
        raise OperatorError(
            "Say what to change: --group, --remove-group, --password, --unlock or --reset-second-factor."
        )
    with options.opened(config, "user.changed", name) as (_, store):
        password_hash = _new_password_hash(password_stdin) if password or password_stdin else None
        with store.database.transaction() as connection:
            head.advance(connection)  # two edits at once take turns
            user = users.named(connection, name)
            if user.is_federated:
                raise OperatorError(f"{user.name} comes from an identity provider. Change them there.")
            groups = options.edited(user.groups, options.checked_groups(group), remove_group)
            lost_group = users.set_groups(connection, user, set(groups))
            if password_hash:
                users.set_password(connection, user, password_hash)
            if password_hash or unlock:
                passwords.lift_throttle(connection, store, name)
                second_factor.lift_throttle(connection, user)
            if reset_second_factor:
                revocations.revoke(connection, "user", user.id)
                second_factor.remove(connection, user)
    is_revoked = lost_group or password_hash or reset_second_factor
    typer.echo(f"Changed user {user.name}{' and revoked their tokens' if is_revoked else ''}.")


@app.command()
def remove(name: str, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Remove a user, and revoke their tokens."""
    from mcpweir_authz.store import users

    with (
        options.opened(config, "user.removed", name) as (_, store),
        store.database.transaction() as connection,
    ):
        user = users.named(connection, name)
        users.remove(connection, user)
    typer.echo(f"Removed user {user.name} and revoked their tokens.")
    if user.is_federated:
        typer.echo("warning: they can sign in again until their identity provider stops them.", err=True)


def _new_password_hash(from_stdin: bool) -> str:
    from mcpweir_authz.passwords import hash_password

    if from_stdin:
        return hash_password(sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").rstrip("\r\n"))
    if not sys.stdin.isatty():
        raise OperatorError("There is no terminal to ask for a password. Use --password-stdin.")
    return hash_password(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
