"""The pages on which a signed-in person approves or denies a call. A link to one grants nothing."""

import math
import time

from fastapi import Request, Response
from sqlalchemy import Connection

from mcpweir_authz.fleet import Fleet
from mcpweir_authz.pages.browser import Browsers, expired_form
from mcpweir_authz.pages.rendering import PageError, Renderer
from mcpweir_authz.pages.sign_in import SignInPages
from mcpweir_authz.store import sessions
from mcpweir_authz.store.users import User
from mcpweir_core.text import exact
from mcpweir_core.tokens.access_tokens import Caller
from mcpweir_policies.approvals import APPROVALS_PATH, Approval, Approvals

_ALL = ("See the waiting approvals", APPROVALS_PATH)


class ApprovalPages:
    def __init__(
        self, approvals: Approvals, fleet: Fleet, browsers: Browsers, sign_in: SignInPages, renderer: Renderer
    ) -> None:
        self._approvals = approvals
        self._database = approvals.store.database
        self._fleet = fleet
        self._browsers = browsers
        self._sign_in = sign_in
        self._renderer = renderer

    async def show_all(self, request: Request) -> Response:
        session = await self._browsers.signed_in(request)
        if session is None:
            return self._sign_in.form(request, APPROVALS_PATH)
        waiting = await self._database.read(self._approvals.live, status="waiting")
        theirs = [each for each in waiting if self._may_see(each, session.user)]
        rows = [
            (f"{APPROVALS_PATH}/{each.id}", each.target.title, each.caller.name, _minutes_left(each))
            for each in theirs
        ]
        return self._renderer.page("approvals.html", user=session.user, rows=rows)

    async def show(self, request: Request, approval_id: str) -> Response:
        session, path = await self._browsers.signed_in(request), request.scope["path"]
        if session is None:
            return self._sign_in.form(request, path)

        def read(connection: Connection) -> tuple[Approval, str]:
            approval = self._find(connection, approval_id, session.user)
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
            action=path,
            hidden=self._browsers.hidden_fields(self._browsers.session.read(request), path),
        )

    async def decide(self, request: Request, approval_id: str) -> Response:
        form = await self._browsers.read_post(request, self._browsers.session)

        def write(connection: Connection) -> None:
            session = sessions.find(connection, self._browsers.session.read(request))
            if session is None:
                raise expired_form()
            approval = self._find(connection, approval_id, session.user, lock=True)
            if not self._may_decide(approval, session.user):
                raise PageError(409, "Nothing was changed", "This call does not wait for you.", link=_ALL)
            self._approvals.decide(connection, approval, _person(session.user), approve=is_approved)

        is_approved = form.get("decision") == "approve"
        await self._database.write(write)
        # The caller may spend it at once, so the outcome cannot be shown from the database.
        return self._renderer.page("approval_decided.html", is_approved=is_approved, others=APPROVALS_PATH)

    def _find(self, connection: Connection, approval_id: str, user: User, *, lock: bool = False) -> Approval:
        approval = self._approvals.find(connection, approval_id, lock=lock)
        if approval is None or not self._may_see(approval, user):
            message = f"It has been used, has expired, or is not for {user.name} to decide."
            raise PageError(404, "There is no such approval", message, link=_ALL)
        return approval

    def _may_see(self, approval: Approval, user: User) -> bool:
        return approval.caller.id == user.id or self._is_approver(approval, user)

    def _may_decide(self, approval: Approval, user: User) -> bool:
        return approval.status == "waiting" and self._is_approver(approval, user)

    def _is_approver(self, approval: Approval, user: User) -> bool:
        server = self._fleet.servers.get(approval.target.server)
        scopes = server.permitted_scopes(user.groups, None) if server else None
        person = _person(user, tuple(sorted(scopes or ())))
        return (bool(approval.needs) or scopes is not None) and self._approvals.may_decide(approval, person)


def _person(user: User, scopes: tuple[str, ...] = ()) -> Caller:
    return Caller(user.id, "person", user.name, tuple(user.groups), scopes=scopes)


def _minutes_left(approval: Approval) -> int:
    return math.ceil((approval.expires_at - time.time()) / 60)
