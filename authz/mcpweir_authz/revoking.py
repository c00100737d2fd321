"""Find what a person means to revoke, on the command line or on the admin's page."""

import contextlib
from collections.abc import Collection

from sqlalchemy import Connection

from mcpweir_authz.fleet import Fleet
from mcpweir_authz.providers.workloads import PREFIX
from mcpweir_authz.store import accounts, clients, grants, users
from mcpweir_core.errors import OperatorError
from mcpweir_core.tokens.trust import Target
from mcpweir_core.urls import canonical_resource
from mcpweir_core.yaml_file import nearest


def identifier_of(
    connection: Connection, fleet: Fleet, workloads: Collection[str], target: Target, name: str
) -> str:
    """A name that matches nothing is an error, or a typo would look like a revocation."""
    if target == "user":
        return users.named(connection, name).id
    if target == "server":
        return _resource(connection, fleet, name)
    if target == "client" and name.startswith(PREFIX):
        if name.removeprefix(PREFIX) not in workloads:
            raise OperatorError(
                f"There is no {name!r}. {nearest(name, [PREFIX + each for each in workloads])}"
            )
    elif target == "client" and not grants.exists(connection, client_id=name):
        if name.startswith("https://"):
            raise OperatorError(
                f"No grant is held by {name!r}. `mcpweir grant list` shows the clients in use."
            )
        return clients.named(connection, name).id
    if target == "grant" and not grants.exists(connection, id=name):
        raise OperatorError(f"There is no grant {name!r}. `mcpweir grant list` shows them.")
    return name


def _resource(connection: Connection, fleet: Fleet, name: str) -> str:
    if server := fleet.servers.get(name) or fleet.find(name):
        return server.canonical
    with contextlib.suppress(ValueError):  # a server that has left the config is named by its URL
        resource = canonical_resource(name)
        if grants.exists(connection, resource=resource) or accounts.live(connection, resource=resource):
            return resource
    raise OperatorError(f"The config has no server {name!r}. {nearest(name, list(fleet.servers))}")
