"""Put the pages together."""

from collections.abc import Mapping

from fastapi import FastAPI

from mcpweir_authz.clients.directory import ClientDirectory
from mcpweir_authz.database_trust import DatabaseTrust
from mcpweir_authz.oauth import OAuthServer
from mcpweir_authz.pages.account import AccountPages
from mcpweir_authz.pages.admin import AdminPages
from mcpweir_authz.pages.approvals import ApprovalPages
from mcpweir_authz.pages.authorize import AuthorizePages
from mcpweir_authz.pages.browser import Browsers
from mcpweir_authz.pages.connect import ConnectPages
from mcpweir_authz.pages.device import DevicePages
from mcpweir_authz.pages.rendering import Renderer
from mcpweir_authz.pages.second_factor import SecondFactorPages
from mcpweir_authz.pages.sign_in import SignInPages
from mcpweir_authz.pages.single_sign_on import SingleSignOnPages
from mcpweir_authz.pages.site import build_site
from mcpweir_authz.providers.identity_provider import IdentityProvider
from mcpweir_authz.settings import IssuerSettings
from mcpweir_authz.vault.vault import Vault
from mcpweir_core.urls import parse_http_url
from mcpweir_policies.approvals import Approvals


def assemble(
    settings: IssuerSettings,
    server: OAuthServer,
    trust: DatabaseTrust,
    directory: ClientDirectory,
    providers: Mapping[str, IdentityProvider],
    vault: Vault,
    approvals: Approvals,
) -> FastAPI:
    store = server.store
    renderer = Renderer(settings.name, parse_http_url(settings.issuer).authority)
    browsers = Browsers(settings.issuer, store, settings.sign_in)
    sign_in = SignInPages(providers.values(), settings.sign_in.passwords, store, browsers, renderer)
    return build_site(
        renderer,
        sign_in,
        SingleSignOnPages(settings.issuer, providers, store, browsers),
        SecondFactorPages(settings.name, store, browsers, renderer),
        AuthorizePages(server, trust, directory, browsers, sign_in, renderer),
        DevicePages(server, directory, browsers, renderer),
        ApprovalPages(approvals, server.fleet, browsers, renderer),
        ConnectPages(settings.issuer, vault, server.fleet, store, browsers, renderer),
        AccountPages(server.fleet, vault, store, browsers, renderer),
        AdminPages(server.fleet, settings.workloads, approvals, browsers, renderer),
    )
