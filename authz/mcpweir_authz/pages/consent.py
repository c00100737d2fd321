"""What a person is shown before they let a client in, in the code flow and the device flow alike."""

from typing import Any

from authlib.oauth2.rfc6749.errors import AccessDeniedError

from mcpweir_authz.clients.client import Client
from mcpweir_authz.fleet import Server, identity_scopes
from mcpweir_authz.store.users import User
from mcpweir_authz.vault.vault import CONNECT_PATH
from mcpweir_core.audit.writer import AuditLog
from mcpweir_core.urls import parse_http_url

_IDENTITY_DESCRIPTIONS = {"openid": "Confirm who you are", "profile": "Read your profile"}


def grantable_scopes(user: User, client: Client, server: Server, asked: str | None) -> list[str]:
    permitted = server.scopes_for(user, client.profile.scopes)
    if permitted is None:
        raise AccessDeniedError("The user is in no group that may use this server.")
    return identity_scopes(asked) + server.narrow(
        asked, permitted, client.profile.default_scopes or server.default_scopes
    )


def described(user: User, client: Client, server: Server, scopes: list[str]) -> dict[str, Any]:
    descriptions, account = _IDENTITY_DESCRIPTIONS | server.access.scopes, server.access.account
    return {
        "user": user,
        "client": client,
        "client_host": parse_http_url(client.id).authority if client.origin == "document" else None,
        "server": server,
        "scopes": {scope: descriptions[scope] for scope in scopes},
        "account": account and (account.label or server.name, f"{CONNECT_PATH}/{server.name}"),
    }


def record(audit: AuditLog, user: User, client: Client, server: Server, scope: str, **more: str) -> None:
    audit.record(
        "consent", user=user.id, name=user.name, client=client.id, server=server.name, scope=scope, **more
    )
