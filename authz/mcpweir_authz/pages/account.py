"""A person's own page: the clients that they let in and the accounts that they connected."""

from typing import Any

from fastapi import FastAPI, Request, Response
from sqlalchemy import Connection

from mcpweir_authz import second_factor
from mcpweir_authz.fleet import Fleet
from mcpweir_authz.pages.admin import ADMIN_PATH
from mcpweir_authz.pages.browser import SECOND_FACTOR_PATH, Browsers
from mcpweir_authz.pages.grant_rows import grant_rows
from mcpweir_authz.pages.rendering import Renderer, redirect
from mcpweir_authz.pages.sign_in import SIGN_OUT_PATH
from mcpweir_authz.store import accounts, grants, head, revocations
from mcpweir_authz.store.users import User
from mcpweir_authz.vault.vault import CONNECT_PATH, Vault
from mcpweir_core.storage.store import Store
from mcpweir_policies.approvals import APPROVALS_PATH

_REVOKE_PATH = "/account/revoke"
_MAX_GRANTS = 200


class AccountPages:
    def __init__(
        self, fleet: Fleet, vault: Vault, store: Store, browsers: Browsers, renderer: Renderer
    ) -> None:
        self._fleet = fleet
        self._vault = vault
        self._store = store
        self._browsers = browsers
        self._renderer = renderer

    def add_to(self, site: FastAPI) -> None:
        site.get("/")(self.show)
        site.post(_REVOKE_PATH)(self.revoke)

    async def show(self, request: Request) -> Response:
        user = (await self._browsers.require_session(request)).user
        return self._renderer.page(
            "home.html",
            user=user,
            approvals=APPROVALS_PATH,
            admin=ADMIN_PATH if self._browsers.is_admin(user) else None,
            second_factor=SECOND_FACTOR_PATH,
            revoke=self._browsers.form(request, _REVOKE_PATH),
            sign_out=self._browsers.form(request, SIGN_OUT_PATH),
            **await self._store.database.read(self._holdings, user),
        )

    async def revoke(self, request: Request) -> Response:
        form = await self._browsers.read_post(request, self._browsers.session)

        def write(connection: Connection) -> None:
            head.advance(connection)
            user, audit = self._browsers.session_in(connection, request).user, self._store.audit
            if grants.exists(connection, id=form.get("grant", ""), user_id=user.id):
                revocations.revoke(connection, "grant", form["grant"])
                audit.note("revoked", subject=f"grant {form['grant']}", by=user.name)
            elif form.get("grants") == "all":
                for grant, _ in grants.live(connection, user_id=user.id):
                    revocations.revoke(connection, "grant", grant.id)
                audit.note("revoked", subject=f"grants of {user.id}", by=user.name)
            elif server := self._fleet.servers.get(form.get("account", "")):
                accounts.retire(connection, user_id=user.id, resource=server.canonical)
                audit.note("account.disconnected", user=user.id, name=user.name, server=server.name)

        await self._store.database.write(write)
        return redirect("/")

    def _holdings(self, connection: Connection, user: User) -> dict[str, Any]:
        connected = {(row.resource, row.terms) for row in accounts.live(connection, user_id=user.id)}
        offered = []
        for name, settings in self._vault.settings.items():
            server = self._fleet.servers[name]
            is_connected = (server.canonical, settings.terms) in connected
            if is_connected or server.scopes_for(user) is not None:
                offered.append((name, self._vault.label_of(name), is_connected, f"{CONNECT_PATH}/{name}"))
        return {
            "grants": grant_rows(connection, self._fleet, _MAX_GRANTS, user_id=user.id),
            "accounts": offered,
            "has_second_factor": second_factor.is_set(connection, user),
        }
