"""The workloads of the config: machines whose credential is a JWT from their own platform."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from mcpweir_authz.clients.client import Client
from mcpweir_authz.clients.profile import ASSERTION_GRANT, Profile
from mcpweir_authz.providers.remote_issuer import RemoteIssuer
from mcpweir_authz.providers.settings import WorkloadSettings

PREFIX = "workload/"  # a slash, so that no client that an operator adds can have such an id


class Workload(NamedTuple):
    settings: WorkloadSettings
    client: Client
    remote: RemoteIssuer


def by_issuer(configured: Mapping[str, WorkloadSettings]) -> dict[str, list[Workload]]:
    remotes: dict[str, RemoteIssuer] = {}
    workloads: dict[str, list[Workload]] = {}
    for name, settings in configured.items():
        endpoints = {"jwks_uri": settings.jwks_uri} if settings.jwks_uri else {}
        remote = remotes.setdefault(
            json.dumps([settings.issuer, endpoints, settings.jwks]),
            RemoteIssuer(settings.issuer, endpoints, settings.jwks),
        )
        profile = Profile(
            name=name,
            grant_types=(ASSERTION_GRANT,),
            auth_methods=("none",),  # enough to exchange or revoke a token that it holds
            servers=tuple(settings.servers),
            scopes=None if settings.scopes is None else tuple(settings.scopes),
            default_scopes=tuple(settings.scopes or ()),
            groups=tuple(settings.groups),
        )
        workload = Workload(settings, Client(PREFIX + name, "operator", profile), remote)
        workloads.setdefault(settings.issuer, []).append(workload)
    return workloads
