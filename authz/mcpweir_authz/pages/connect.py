"""Connecting a third-party account. It goes to whoever is signed in, so a link to this page names nobody."""

from fastapi import FastAPI, Request, Response
from sqlalchemy import Connection
from starlette.exceptions import HTTPException

from mcpweir_authz.fleet import Fleet, Server
from mcpweir_authz.pages.browser import Browsers
from mcpweir_authz.pages.departures import Departures
from mcpweir_authz.pages.rendering import PageError, Renderer, redirect
from mcpweir_authz.providers.oauth_client import GrantEndedError
from mcpweir_authz.store import head
from mcpweir_authz.store.users import User
from mcpweir_authz.vault.vault import CONNECT_PATH, Vault
from mcpweir_core.storage.store import Store
from mcpweir_core.urls import parse_http_url


class ConnectPages:
    def __init__(
        self, issuer: str, vault: Vault, fleet: Fleet, store: Store, browsers: Browsers, renderer: Renderer
    ) -> None:
        self._vault = vault
        self._fleet = fleet
        self._database = store.database
        self._browsers = browsers
        self._renderer = renderer
        self._departures = Departures(issuer, store, browsers.session)

    def add_to(self, site: FastAPI) -> None:
        site.get(CONNECT_PATH + "/{name}")(self.show)
        site.post(CONNECT_PATH + "/{name}")(self.leave)
        site.get(CONNECT_PATH + "/{name}/callback")(self.come_back)

    async def show(self, request: Request, name: str) -> Response:
        user, path = (await self._browsers.require_session(request)).user, f"{CONNECT_PATH}/{name}"
        server = self._server(name, user)
        endpoint = await self._vault.clients[name].remote.endpoint("authorization_endpoint")
        return self._renderer.page(
            "connect.html",
            user=user,
            server=server,
            label=self._vault.label_of(name),
            host=parse_http_url(endpoint).authority,
            scopes=self._vault.settings[name].scopes or [],
            is_connected=await self._database.read(self._vault.find, user.id, server) is not None,
            **self._browsers.form(request, path),
        )

    async def leave(self, request: Request, name: str) -> Response:
        await self._browsers.read_post(request, self._browsers.session)
        self._server(name, (await self._browsers.require_session(request)).user)
        client, scopes = self._vault.clients[name], self._vault.settings[name].scopes or []
        return redirect(
            await self._departures.leave(request, client, f"{CONNECT_PATH}/{name}/callback", scopes)
        )

    async def come_back(self, request: Request, name: str) -> Response:
        server = self._server(name, (await self._browsers.require_session(request, "/")).user)
        label = self._vault.label_of(name)
        try:
            returned = await self._departures.take_back(request, self._vault.clients[name])
        except GrantEndedError as error:
            again = ("Try again", f"{CONNECT_PATH}/{name}")
            raise PageError(400, f"{label} was not connected", str(error), link=again) from None

        def connect(connection: Connection) -> None:
            head.advance(connection)  # a revocation of the user comes wholly before this, or after
            self._vault.connect(
                connection, self._browsers.session_in(connection, request).user, server, returned.tokens
            )

        await self._database.write(connect)
        message = f"{name} can now use it for you. Go back to your application."
        return self._renderer.notice(f"Your {label} account is connected", message, ("See your account", "/"))

    def _server(self, name: str, user: User) -> Server:
        if name not in self._vault.settings or self._fleet.servers[name].scopes_for(user) is None:
            raise HTTPException(404)
        return self._fleet.servers[name]
