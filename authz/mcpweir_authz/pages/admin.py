"""The admin's page: what is registered, what is in force and what was decided, with a way to revoke."""

import math
import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from sqlalchemy import Connection

from mcpweir_authz import decision_board
from mcpweir_authz.fleet import Fleet
from mcpweir_authz.forms import Form
from mcpweir_authz.pages.browser import Browsers
from mcpweir_authz.pages.grant_rows import GrantRow, grant_rows
from mcpweir_authz.pages.rendering import PageError, Renderer
from mcpweir_authz.providers.workloads import PREFIX
from mcpweir_authz.revoking import identifier_of
from mcpweir_authz.store import clients, head, revocations, users
from mcpweir_authz.store.sessions import Session
from mcpweir_core.errors import OperatorError
from mcpweir_core.tokens.trust import Target
from mcpweir_policies.approvals import Approvals

ADMIN_PATH = "/admin"

_REVOKE_PATH = f"{ADMIN_PATH}/revoke"
_BACK = ("Back to the overview", ADMIN_PATH)
_ROWS = 30
_FILTERS: dict[Target, str] = {"user": "user_id", "server": "resource", "client": "client_id", "grant": "id"}
_CONSEQUENCES = {
    "user": "Their tokens and sessions end, and their accounts are revoked. They can sign in again.",
    "client": "Its tokens end, for all its users. It can ask again.",
    "server": "Every token for it ends, and every account that was connected for it is revoked.",
    "grant": "Its tokens end. The user can let the client in again.",
}


class AdminPages:
    def __init__(
        self,
        fleet: Fleet,
        workloads: Collection[str],
        approvals: Approvals,
        browsers: Browsers,
        renderer: Renderer,
    ) -> None:
        self._fleet = fleet
        self._workloads = workloads
        self._approvals = approvals
        self._store = approvals.store
        self._browsers = browsers
        self._renderer = renderer

    def add_to(self, site: FastAPI) -> None:
        site.get(ADMIN_PATH)(self.show)
        site.get(_REVOKE_PATH)(self.confirm)
        site.post(_REVOKE_PATH)(self.revoke)

    async def show(self, request: Request) -> Response:
        self._admit(await self._browsers.require_session(request))
        sought = Form(request.scope["query_string"]).data.get("find", "").strip()[:2000]
        overview = await self._store.database.read(self._overview, sought)
        return self._renderer.page("admin.html", sought=sought, revoke=_REVOKE_PATH, rows=_ROWS, **overview)

    async def confirm(self, request: Request) -> Response:
        self._admit(await self._browsers.require_session(request))
        target, name = _chosen(Form(request.scope["query_string"]).data)
        await self._store.database.read(self._identifier, target, name)
        return self._renderer.page(
            "admin_revoke.html",
            consequence=_CONSEQUENCES[target],
            back=ADMIN_PATH,
            **self._browsers.form(request, _REVOKE_PATH, target=target, name=name),
        )

    async def revoke(self, request: Request) -> Response:
        target, name = _chosen(
            await self._browsers.read_post(request, self._browsers.session, "target", "name")
        )

        def write(connection: Connection) -> int:
            head.advance(connection)
            self._admit(session := self._browsers.session_in(connection, request))
            ended = revocations.revoke(connection, target, self._identifier(connection, target, name))
            self._store.audit.note("revoked", subject=f"{target} {name}", by=session.user.name)
            return ended

        ended = await self._store.database.write(write)
        message = f"All its access tokens so far have ended, and {ended} grant{'' if ended == 1 else 's'}."
        return self._renderer.notice(f"You revoked {target} {name}", message, _BACK)

    def _admit(self, session: Session) -> None:
        if not self._browsers.is_admin(session.user):
            raise PageError(
                403, "This page is for administrators", f"{session.user.name} is not one of them."
            )
        self._browsers.require_second_factor(session, "admins")

    def _identifier(self, connection: Connection, target: Target, name: str) -> str:
        try:
            return identifier_of(connection, self._fleet, self._workloads, target, name)
        except OperatorError as error:
            raise PageError(404, f"No {target} was found", str(error), link=_BACK) from None

    def _overview(self, connection: Connection, sought: str) -> dict[str, Any]:
        now, hours = time.time(), decision_board.by_hour(connection)
        machines = [(PREFIX + name, "workload", "") for name in self._workloads if sought in PREFIX + name]
        stored = [
            (
                each.id,
                "added" if each.origin == "operator" else "registered itself",
                each.profile.name if each.origin != "operator" else "",
            )
            for each in clients.matching(connection, sought, _ROWS + 1)
        ]
        return {
            "hours": hours,
            "totals": dict(
                zip(decision_board.OUTCOMES, map(sum, zip(*hours.values(), strict=True)), strict=True)
            ),
            "tallest": max(map(sum, hours.values())),
            "decisions": [
                (f"{datetime.fromtimestamp(each.time, UTC):%H:%M:%S}", each)
                for each in decision_board.recent(connection)
            ],
            "waiting": [
                (each, math.ceil((each.expires_at - now) / 60))
                for each in self._approvals.live(connection, status="waiting", limit=_ROWS + 1)
            ],
            "servers": [each for each in self._fleet.servers.values() if sought in each.name],
            "clients": machines + stored,
            "grants": self._grants(connection, sought),
            "sought_user": user.name if (user := users.find_by_name(connection, sought)) else None,
        }

    def _grants(self, connection: Connection, sought: str) -> list[GrantRow]:
        if not sought:
            return grant_rows(connection, self._fleet, _ROWS + 1)
        for target, column in _FILTERS.items():
            try:
                found = identifier_of(connection, self._fleet, self._workloads, target, sought)
            except OperatorError:
                continue
            return grant_rows(connection, self._fleet, _ROWS + 1, **{column: found})
        return []


def _chosen(form: Mapping[str, str]) -> tuple[Target, str]:
    if form.get("target") not in _CONSEQUENCES or "name" not in form:
        raise PageError(400, "Nothing was chosen", "Pick what to revoke in the overview.", link=_BACK)
    return cast(Target, form["target"]), form["name"]
