"""Where a person types a device's code, and lets it in (RFC 8628 section 3.3)."""

import time

from fastapi import FastAPI, Request, Response
from sqlalchemy import Connection

from mcpweir_authz.clients.client import Client
from mcpweir_authz.clients.directory import ClientDirectory
from mcpweir_authz.endpoints.discovery import VERIFICATION_PATH
from mcpweir_authz.fleet import Server
from mcpweir_authz.oauth import OAuthServer
from mcpweir_authz.pages import consent
from mcpweir_authz.pages.browser import Browsers, expired_form
from mcpweir_authz.pages.rendering import Renderer
from mcpweir_authz.rate_limit import address_of
from mcpweir_authz.store import clients, devices, grants, head
from mcpweir_authz.store.devices import Device
from mcpweir_core.durations import MINUTE
from mcpweir_core.storage import counters

GUESSES_PER_USER = counters.Limit(10, 15 * MINUTE)  # section 5.1
_CONSENT_PATH = f"{VERIFICATION_PATH}/consent"


class DevicePages:
    def __init__(
        self, server: OAuthServer, directory: ClientDirectory, browsers: Browsers, renderer: Renderer
    ) -> None:
        self._server = server
        self._store = server.store
        self._directory = directory
        self._browsers = browsers
        self._renderer = renderer

    def add_to(self, site: FastAPI) -> None:
        site.get(VERIFICATION_PATH)(self.show)
        site.post(VERIFICATION_PATH)(self.look_up)
        site.post(_CONSENT_PATH)(self.decide)

    async def show(self, request: Request) -> Response:
        await self._browsers.require_session(request)
        return self._code_form(request)

    async def look_up(self, request: Request) -> Response:
        code = (await self._browsers.read_post(request, self._browsers.session)).get("user_code", "")[:100]
        user = (await self._browsers.require_session(request)).user

        def guess(connection: Connection) -> Device | None:
            counters.take(connection, key := f"user-code:{user.id}", GUESSES_PER_USER)
            if device := devices.waiting(connection, self._store, code):
                counters.give_back(connection, key)
            return device

        device = await self._store.database.write(guess)
        if device is None:
            return self._code_form(request, "This code is wrong, was used, or has expired.")
        client, server = await self._parties(request, device)
        scopes = consent.grantable_scopes(user, client, server, device.scope)
        return self._renderer.page(
            "consent.html",
            device_address=device.address,
            **consent.described(user, client, server, scopes),
            **self._browsers.form(request, _CONSENT_PATH, user_code=code, scope=" ".join(scopes)),
        )

    async def decide(self, request: Request) -> Response:
        form = await self._browsers.read_post(request, self._browsers.session, "user_code", "scope")
        is_allowed, shown = form.get("decision") == "allow", form.get("scope", "").split()
        client, server = await self._parties(
            request, await self._store.database.write(self._waiting, form["user_code"])
        )

        def store(connection: Connection) -> None:
            head.hold(connection)  # what follows cannot race with a revocation
            session, device = (
                self._browsers.session_in(connection, request),
                self._waiting(connection, form["user_code"]),
            )
            if not clients.is_unchanged(connection, client):
                raise expired_form()
            expires_at = max(device.expires_at, time.time() + MINUTE)
            devices.change(
                connection, device, status="allowed" if is_allowed else "denied", expires_at=expires_at
            )
            if is_allowed:
                user = session.user
                scopes = [
                    each
                    for each in consent.grantable_scopes(user, client, server, device.scope)
                    if each in shown
                ]
                grant = grants.without_code(
                    devices.grant_key(device),
                    user.id,
                    client.id,
                    server.canonical,
                    scopes,
                    session.auth_time,
                    expires_at,
                )
                grants.add(connection, grant)
                clients.mark_used(connection, client, self._server.settings.refresh_lifetime)
                consent.record(self._store.audit, user, client, server, grant.scope, device=device.address)

        await self._store.database.write(store)
        if not is_allowed:
            return self._renderer.notice("The device was turned away", "It got no access.")
        await self._directory.keep_document(client)
        return self._renderer.notice(
            "The device is connected", "Go back to it. You can close this page.", ("See your account", "/")
        )

    def _code_form(self, request: Request, problem: str | None = None) -> Response:
        form = self._browsers.form(request, VERIFICATION_PATH)
        return self._renderer.page("device.html", 400 if problem else 200, problem=problem, **form)

    def _waiting(self, connection: Connection, user_code: str) -> Device:
        device = devices.waiting(connection, self._store, user_code)
        if device is None:
            raise expired_form()
        return device

    async def _parties(self, request: Request, device: Device) -> tuple[Client, Server]:
        await self._server.access_tokens.trust.catch_up()
        client = await self._directory.find(device.client_id, address_of(request.scope))
        return client, self._server.fleet.select([device.resource], client.profile.servers)
