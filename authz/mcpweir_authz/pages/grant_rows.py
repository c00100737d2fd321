"""Grants as people read them."""

from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection

from mcpweir_authz.clients import redirect_uris
from mcpweir_authz.fleet import Fleet
from mcpweir_authz.store import clients, grants
from mcpweir_authz.store.grants import Grant
from mcpweir_core.urls import parse_http_url


class GrantRow(NamedTuple):
    grant: Grant
    user_name: str
    client: str  # as the consent page named it
    detail: str
    server: str
    since: str


def grant_rows(connection: Connection, fleet: Fleet, limit: int, /, **equal_to: str) -> list[GrantRow]:
    rows = []
    for grant, user_name in grants.latest(connection, limit, **equal_to):
        server = fleet.find(grant.resource)
        since = f"{datetime.fromtimestamp(grant.created_at, UTC):%Y-%m-%d %H:%M}"
        rows.append(
            GrantRow(
                grant,
                user_name,
                *_client(connection, grant),
                server.name if server else grant.resource,
                since,
            )
        )
    return rows


def _client(connection: Connection, grant: Grant) -> tuple[str, str]:
    if grant.client_id.startswith("https://"):
        return parse_http_url(grant.client_id).authority, grant.client_id
    if not grant.client_id.startswith(clients.REGISTERED_PREFIX):
        return grant.client_id, ""
    registered = clients.find(connection, grant.client_id)
    where = f"Returns to {redirect_uris.destination(grant.redirect_uri)}" if grant.redirect_uri else ""
    return f"Unverified: {(registered and registered.profile.name) or 'no name'}", where
