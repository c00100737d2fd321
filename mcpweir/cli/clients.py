"""`mcpweir client`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, AddedGroups, ConfigPath, Format, OutputFormat, RemovedGroups
from mcpweir_core.errors import OperatorError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from mcpweir.config import Config
    from mcpweir_authz.clients.profile import Profile

app = options.group("Manage machines and pre-registered clients.")

Values = list[str] | None
Scopes = Annotated[Values, typer.Option("--scope", help="A scope that it may get. Repeatable.")]
RedirectUris = Annotated[Values, typer.Option("--redirect-uri", help="Where people return to. Repeatable.")]
JwksFile = Annotated[
    Path | None, typer.Option("--jwks", help="Its public keys, to use in place of a secret.")
]


@app.command()
def add(
    name: str,
    server: Annotated[list[str], typer.Option(help="A server that it may use. Repeatable.")],
    scope: Scopes = None,
    group: AddedGroups = None,
    redirect_uri: RedirectUris = None,
    jwks: JwksFile = None,
    public: Annotated[
        bool, typer.Option("--public", help="It signs people in, and holds no secret.")
    ] = False,
    device_flow: Annotated[
        bool, typer.Option("--device-flow", help="It signs people in by a code that they type.")
    ] = False,
    identity_assertions: Annotated[
        bool, typer.Option("--identity-assertions", help="It acts for people on their provider's word.")
    ] = False,
    require_dpop: Annotated[
        bool, typer.Option("--require-dpop", help="It gets only tokens that are bound to a key.")
    ] = False,
    output: OutputFormat = Format.TEXT,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Add a client. Without --redirect-uri, --device-flow or --identity-assertions, it is a machine."""
    from mcpweir_authz.clients.client import Client, new_client_secret
    from mcpweir_authz.clients.profile import (
        ASSERTION_GRANT,
        DEVICE_GRANT,
        INTERACTIVE_GRANTS,
        SECRET_METHODS,
        Profile,
    )
    from mcpweir_authz.store import clients

    if public and (jwks or identity_assertions or not (redirect_uri or device_flow)):
        raise OperatorError(
            "--public needs --redirect-uri or --device-flow, "
            "and cannot be combined with --jwks or --identity-assertions."
        )
    grant_types = [
        *(INTERACTIVE_GRANTS if redirect_uri else ()),
        *((DEVICE_GRANT, "refresh_token") if device_flow else ()),
        *((ASSERTION_GRANT,) if identity_assertions else ()),
    ]
    secret, secret_hash = (None, None) if public or jwks else new_client_secret()
    with options.opened(config, "client.added", name, create=True) as (loaded, store):
        profile = Profile(
            name=name,
            grant_types=options.edited((), grant_types, None) or ("client_credentials",),
            requires_dpop=require_dpop,
            auth_methods=SECRET_METHODS if secret else ("private_key_jwt" if jwks else "none",),
            redirect_uris=options.edited((), redirect_uri, None),
            jwks=_read_jwks(jwks) if jwks else None,
            servers=options.edited((), _server_names(loaded, server), None),
            scopes=options.edited((), scope, None) or None,
            default_scopes=options.edited((), scope, None),
            groups=options.edited((), options.checked_groups(group), None),
        )
        _check(loaded, profile, scope, redirect_uri)
        with store.database.transaction() as connection:
            clients.add(connection, Client(name, "operator", profile, secret_hash))
    _print_credentials(name, secret, output)


@app.command("list")
def list_clients(output: OutputFormat = Format.TEXT, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """List the clients that were added or that registered themselves."""
    from mcpweir_authz.store import clients

    def read(connection: "Connection") -> options.Rows:
        shown = ("name", "servers", "scopes", "groups", "redirect_uris")
        return [
            {
                "client_id": client.id,
                "origin": client.origin,
                **{key: getattr(client.profile, key) for key in shown},
            }
            for client in clients.everyone(connection)
        ]

    options.print_rows(
        config, read, output, "No clients. Add one with `mcpweir client add NAME --server SERVER`."
    )


@app.command()
def edit(
    client_id: str,
    server: Annotated[Values, typer.Option(help="A further server that it may use. Repeatable.")] = None,
    remove_server: Annotated[Values, typer.Option(help="A server to take away. Repeatable.")] = None,
    scope: Scopes = None,
    remove_scope: Annotated[Values, typer.Option(help="A scope to take away. Repeatable.")] = None,
    group: AddedGroups = None,
    remove_group: RemovedGroups = None,
    redirect_uri: RedirectUris = None,
    remove_redirect_uri: Annotated[
        Values, typer.Option(help="A redirect URI to take away. Repeatable.")
    ] = None,
    jwks: JwksFile = None,
    rotate_secret: Annotated[bool, typer.Option("--rotate-secret", help="Replace its secret.")] = False,
    output: OutputFormat = Format.TEXT,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Change a client. Taking anything away, its old secret included, revokes its tokens."""
    from dataclasses import replace

    from mcpweir_authz.clients.client import new_client_secret
    from mcpweir_authz.store import clients, head

    with (
        options.opened(config, "client.changed", client_id) as (loaded, store),
        store.database.transaction() as connection,
    ):
        head.advance(connection)  # two edits at once take turns
        old = clients.named(connection, client_id)
        was = old.profile
        if old.origin != "operator":
            raise OperatorError(f"{client_id!r} registered itself, so it can only be removed or revoked.")
        if (rotate_secret and not old.secret_hash) or (jwks and not was.jwks):
            raise OperatorError(f"{client_id!r} authenticates in another way. Remove it and add it again.")
        changes: dict[str, Any] = {
            "servers": options.edited(was.servers or (), _server_names(loaded, server), remove_server),
            "groups": options.edited(was.groups, options.checked_groups(group), remove_group),
            "redirect_uris": options.edited(was.redirect_uris, redirect_uri, remove_redirect_uri),
            "jwks": _read_jwks(jwks) if jwks else was.jwks,
        }
        if scope or remove_scope:
            changes["default_scopes"] = options.edited(was.default_scopes, scope, None)
            unlimited = _scopes_of_servers(loaded, was) if remove_scope else ()
            changes["scopes"] = options.edited(
                unlimited if was.scopes is None else was.scopes, scope, remove_scope
            )
        secret, secret_hash = new_client_secret() if rotate_secret else (None, old.secret_hash)
        new = replace(old, profile=was.model_copy(update=changes), secret_hash=secret_hash)
        if new == old:
            raise OperatorError(
                "That would change nothing. `mcpweir client edit --help` lists what can change."
            )
        _check(loaded, new.profile, scope, redirect_uri)
        revoked = clients.replace(connection, old, new)
    typer.echo(f"Changed client {client_id}{' and revoked its tokens' if revoked else ''}.", err=True)
    _print_credentials(client_id, secret, output)


@app.command()
def remove(client_id: str, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Remove a client, and revoke its tokens."""
    from mcpweir_authz.store import clients

    with (
        options.opened(config, "client.removed", client_id) as (_, store),
        store.database.transaction() as connection,
    ):
        clients.remove(connection, clients.named(connection, client_id))
    typer.echo(f"Removed client {client_id} and revoked its tokens.")


def _server_names(config: "Config", names: Values) -> list[str]:
    return [options.server_named(config, name).name for name in names or ()]


def _scopes_of_servers(config: "Config", profile: "Profile") -> list[str]:
    servers = config.settings.servers
    return [scope for name in profile.servers or () if name in servers for scope in servers[name].scopes]


def _check(config: "Config", profile: "Profile", new_scopes: Values, new_uris: Values) -> None:
    from mcpweir_authz.clients.redirect_uris import is_acceptable
    from mcpweir_core.yaml_file import nearest

    known = _scopes_of_servers(config, profile)
    for scope in new_scopes or ():
        if scope not in known:
            raise OperatorError(f"No server of this client has the scope {scope!r}. {nearest(scope, known)}")
    for uri in new_uris or ():
        if not is_acceptable(uri, config.settings.clients.private_uris):
            raise OperatorError(
                f"{uri!r} must be https, loopback, or listed in clients.private_redirect_uris."
            )
    is_machine = "client_credentials" in profile.grant_types
    if ("authorization_code" in profile.grant_types) != bool(profile.redirect_uris):
        raise OperatorError(
            "A client that was added with a redirect URI must keep one, and a machine cannot have one."
        )
    if profile.groups and not is_machine:
        raise OperatorError("--group is for machines. Any other client acts with its user's groups.")
    for name, server in config.fleet.servers.items():
        if (
            is_machine
            and name in (profile.servers or ())
            and server.permitted_scopes(profile.groups, None) is None
        ):
            groups = ", ".join(server.access.groups or ())
            typer.echo(f"warning: {name} will refuse this client until it is in one of: {groups}.", err=True)


def _read_jwks(path: Path) -> dict[str, Any]:
    from mcpweir_core.tokens.public_keys import parse_jwks

    try:
        jwks: dict[str, Any] = json.loads(path.read_bytes())
        parse_jwks(jwks)
    except OSError as error:
        raise OperatorError(f"{path}: cannot be read: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise OperatorError(f"{path}:{error.lineno}: must be a JWK Set in JSON. {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise OperatorError(f"{path}: {error}.") from None
    return jwks


def _print_credentials(client_id: str, secret: str | None, output: Format) -> None:
    credentials = {"client_id": client_id, **({"client_secret": secret} if secret else {})}
    lines = "\n".join(f"{name}: {value}" for name, value in credentials.items())
    typer.echo(json.dumps(credentials) if output is Format.JSON else lines)
    if secret:
        typer.echo("Store the secret now. Only its hash is kept.", err=True)
