"""The pages on which a signed-in person approves or denies a call. A link to one grants nothing."""

import math
import time

from fastapi import FastAPI, Request, Response
from sqlalchemy import Connection

from mcpweir_authz.fleet import Fleet
from mcpweir_authz.pages.browser import Browsers
from mcpweir_authz.pages.rendering import PageError, Renderer
from mcpweir_authz.store.sessions import Session
from mcpweir_authz.store.users import User
from mcpweir_core.text import exact
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_policies.approvals import APPROVALS_PATH, Approval, Approvals

_ALL = ("See the waiting approvals", APPROVALS_PATH)
_APPROVED = (
    "You approved the call",
    "Once all its approvers have agreed, the caller can make that exact call one time.",
)
_DENIED = ("You denied the call", "It will not run, and the caller will be told that you denied it.")


class ApprovalPages:
    def __init__(self, approvals: Approvals, fleet: Fleet, browsers: Browsers, renderer: Renderer) -> None:
        self._approvals = approvals
        self._database = approvals.store.database
        self._fleet = fleet
        self._browsers = browsers
        self._renderer = renderer

    def add_to(self, site: FastAPI) -> None:
        site.get(APPROVALS_PATH)(self.show_all)
        site.get(APPROVALS_PATH + "/{approval_id}")(self.show)
        site.post(APPROVALS_PATH + "/{approval_id}")(self.decide)

    async def show_all(self, request: Request) -> Response:
        session = await self._browsers.require_session(request)
        waiting = await self._database.read(self._approvals.live, status="waiting")
        theirs = [each for each in waiting if self._may_see(each, session.user)]
        rows = [
            (f"{APPROVALS_PATH}/{each.id}", each.target.title, each.caller.name, _minutes_left(each))
            for each in theirs
        ]
        return self._renderer.page("approvals.html", user=session.user, rows=rows)

    async def show(self, request: Request, approval_id: str) -> Response:
        session = await self._browsers.require_session(request)

        def read(connection: Connection) -> tuple[Approval, str]:
            approval = self._find(connection, approval_id, session)
            is_resource = approval.target.kind == "resources"
            shown = (
                approval.target.name if is_resource else self._approvals.arguments_of(connection, approval)
            )
            return approval, exact(shown)

        approval, arguments = await self._database.read(read)
        return self._renderer.page(
            "approval.html",
            approval=approval,
            title=approval.target.title,
            arguments=arguments,
            minutes_left=_minutes_left(approval),
            may_decide=self._may_decide(approval, session.user),
            user=session.user,
            **self._browsers.form(request, request.scope["path"]),
        )

    async def decide(self, request: Request, approval_id: str) -> Response:
        form = await self._browsers.read_post(request, self._browsers.session)

        def write(connection: Connection) -> None:
            session = self._browsers.session_in(connection, request)
            approval = self._find(connection, approval_id, session, lock=True)
            if not self._may_decide(approval, session.user):
                raise PageError(409, "Nothing was changed", "This call does not wait for you.", link=_ALL)
            self._approvals.decide(connection, approval, _person(session.user), approve=is_approved)

        is_approved = form.get("decision") == "approve"
        await self._database.write(write)
        # The caller may spend it at once, so the outcome cannot be shown from the database.
        return self._renderer.notice(*(_APPROVED if is_approved else _DENIED), _ALL)

    def _find(
        self, connection: Connection, approval_id: str, session: Session, *, lock: bool = False
    ) -> Approval:
        approval, user = self._approvals.find(connection, approval_id, lock=lock), session.user
        if approval is None or not self._may_see(approval, user):
            message = f"It has been used, has expired, or is not for {user.name} to decide."
            raise PageError(404, "There is no such approval", message, link=_ALL)
        if approval.caller.id != user.id:
            self._browsers.require_second_factor(session, "approvers")
        return approval

    def _may_see(self, approval: Approval, user: User) -> bool:
        return approval.caller.id == user.id or self._is_approver(approval, user)

    def _may_decide(self, approval: Approval, user: User) -> bool:
        return approval.status == "waiting" and self._is_approver(approval, user)

    def _is_approver(self, approval: Approval, user: User) -> bool:
        server = self._fleet.servers.get(approval.target.server)
        scopes = server.scopes_for(user) if server else None
        person = _person(user, tuple(sorted(scopes or ())))
        return (bool(approval.needs) or scopes is not None) and self._approvals.may_decide(approval, person)


def _person(user: User, scopes: tuple[str, ...] = ()) -> Caller:
    return Caller(user.id, "person", user.name, tuple(user.groups), scopes=scopes)


def _minutes_left(approval: Approval) -> int:
    return math.ceil((approval.expires_at - time.time()) / 60)
