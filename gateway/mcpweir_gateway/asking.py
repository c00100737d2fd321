"""Get a person's approval for one call: in the client's own form where that is enough, or on the page."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from mcpweir_core.encoding import new_id
from mcpweir_core.storage import counters
from mcpweir_core.storage.database import take_turns
from mcpweir_core.text import exact
from mcpweir_core.wire.messages import Json, RpcRequest, can_answer, member, without
from mcpweir_gateway.passage import Call
from mcpweir_gateway.refusals import RefusedCallError
from mcpweir_gateway.seals import State, seal_state
from mcpweir_gateway.services import Services
from mcpweir_policies import approvals
from mcpweir_policies.approvals import Approval
from mcpweir_policies.decisions import Decision
from mcpweir_policies.engine import Verdict

KEY = "mcpweir-approval"
MAX_ROUNDS = 100

_MAX_FORM_CHARACTERS = 4000
_CLOCK_SLACK_SECONDS = 3600
# The SDKs give up after ten rounds. Before that, the caller gets the link in a result.
_WAITING_ROUNDS = 6
_ROUND_SECONDS = 3
_POLL_SECONDS = 0.1
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve", "default": True}},
}
_SPENT = "This approval has been used or has expired. Make the call anew to ask for another."


class Permit(NamedTuple):
    spend: Callable[[Connection], None]  # raises if it has been spent
    evidence: Json  # for the audit log


def continuation(state: State | None, terms: str, request: RpcRequest) -> Permit | None:
    """For a further round of a call that was paid for. It is good once, so it starts no second call."""
    if not (state and state.stage == "server" and state.nonce and state.terms == terms):
        return None
    # Without its answers, a server that keeps no state would take it for a new call.
    if state.round > MAX_ROUNDS or not member(request.params, "inputResponses").keys() >= set(
        state.questions
    ):
        return None
    return Permit(partial(_spend_nonce, state=state), {"round": state.round})


def as_the_server_expects(request: RpcRequest, state: State | None) -> RpcRequest:
    """With no state of the server's, it is a first round, and holds nothing that an approver has not seen."""
    if state is None or state.stage != "server":
        return request._replace(params=without(request.params, "requestState", "inputResponses"))
    own = {} if state.server_state is None else {"requestState": state.server_state}
    return request._replace(params=without(request.params, "requestState") | own)


class Asking:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._approvals = services.approvals

    async def pursue(
        self,
        call: Call,
        request: RpcRequest,
        verdict: Verdict,
        decision: Decision,
        state: State | None,
        terms: str,
    ) -> Permit | Json | None:
        """A permit, a question for the client, or None if the call needs neither. It raises if refused."""
        terms = self._store.mac("approval", call.digest, terms, ascii((decision.rules, decision.approvers)))
        answer = member(request.params, "inputResponses", KEY)
        if state and state.stage == "form" and answer:
            if answer.get("action") != "accept" or member(answer, "content").get("approve", True) is not True:
                await self._store.database.write(_spend_nonce, state)
                self._note_form("approval.denied", call, state)
                raise RefusedCallError("The user did not approve this call.")
            if state.terms == terms or decision.allowed:
                return Permit(partial(self._spend_form, call=call, state=state), {"approval": state.nonce})
        if state and state.stage == "page" and (state.terms == terms or decision.allowed):
            is_opened = answer.get("action", "accept") == "accept"
            return await self._wait(call, state, is_opened and state.round < _WAITING_ROUNDS)
        if decision.allowed:
            return None
        return self._form(call, request, verdict, decision, terms) or await self._page(
            call, request, verdict, decision, terms
        )

    def _form(
        self, call: Call, request: RpcRequest, verdict: Verdict, decision: Decision, terms: str
    ) -> Json | None:
        """Its answer is only the client's word, so it serves only where a person confirms their own call."""
        caller, target = call.client.caller, call.target
        is_own_word_enough = caller.kind == "person" and "act" not in caller.claims and not decision.approvers
        if not (is_own_word_enough and can_answer(request.capabilities, "elicitation/create", {})):
            return None
        arguments = call.restored.sent if call.restored else verdict.readings[0]
        shown = exact(target.name if target.kind == "resources" else arguments)
        if len(shown) > _MAX_FORM_CHARACTERS:
            return None  # a client would cut it short
        text = f"Approve {target.title}? {decision.reason}\n\n{shown}"
        state = State("form", time.time() + self._services.approval_settings.lifetime, terms, new_id())
        return self._question(call, state, {"mode": "form", "message": text, "requestedSchema": _FORM})

    async def _page(
        self, call: Call, request: RpcRequest, verdict: Verdict, decision: Decision, terms: str
    ) -> Permit | Json:
        def find_or_request(connection: Connection) -> tuple[Approval, bool]:
            take_turns(connection, call.client.caller.id)
            if found := self._approvals.live(connection, call_hash=terms):
                return min(
                    found, key=lambda each: ("denied", "approved", "waiting").index(each.status)
                ), False
            lifetime, caller = self._services.approval_settings.lifetime, call.client.caller
            arguments = verdict.readings[0]
            return self._approvals.request(
                connection,
                terms,
                self._services.in_force.policy.digest,
                caller,
                call.target,
                arguments,
                decision,
                lifetime,
            ), True

        try:
            approval, is_new = await self._store.database.write(find_or_request)
        except approvals.TooManyWaitingError:
            raise RefusedCallError(
                f"This call needs approval, but the caller is at the limit of {approvals.MAX_WAITING} "
                "waiting approvals or 16 MiB of their arguments."
            ) from None
        link = self._link(approval)
        if is_new:
            self._services.webhook.announce(approval, link)
        if approval.status == "waiting" and can_answer(
            request.capabilities, "elicitation/create", {"mode": "url"}
        ):
            text = f"{_needed(approval)} {approval.reason}"
            state = State("page", approval.expires_at, terms, approval.id)
            return self._question(call, state, {"mode": "url", "message": text, "url": link})
        return await self._conclude(approval)

    async def _wait(self, call: Call, state: State, is_patient: bool) -> Permit | Json:
        """`accept` on a link only means that it was opened. What counts is in the database."""
        deadline = time.monotonic() + (_ROUND_SECONDS if is_patient else 0)
        while approval := await self._store.database.read(self._approvals.find, state.nonce):
            if approval.status != "waiting" or not is_patient:
                return await self._conclude(approval)
            if time.monotonic() > deadline:
                return self._question(call, state._replace(round=state.round + 1), None)
            await asyncio.sleep(_POLL_SECONDS)
        raise RefusedCallError(_SPENT)

    async def _conclude(self, approval: Approval) -> Permit:
        def spend(connection: Connection) -> None:
            if not self._approvals.spend(connection, approval):
                raise RefusedCallError(_SPENT)

        if approval.status == "approved":
            return Permit(spend, {"approval": approval.id})
        if approval.status == "denied":
            await self._store.database.write(self._approvals.spend, approval)
            raise RefusedCallError(f"This call was denied by {approval.decided_by}.")
        raise RefusedCallError(
            f"{_needed(approval)} {approval.reason} It has not run. Give the user this link: "
            f"{self._link(approval)}\nOnce it is approved, make the identical call again."
        )

    def _question(self, call: Call, state: State, elicitation: Json | None) -> Json:
        asked = (
            {"inputRequests": {KEY: {"method": "elicitation/create", "params": elicitation}}}
            if elicitation
            else {}
        )
        return {"resultType": "input_required", **asked, "requestState": seal_state(self._store, call, state)}

    def _link(self, approval: Approval) -> str:
        return f"{self._services.issuer}{approvals.APPROVALS_PATH}/{approval.id}"

    def _spend_form(self, connection: Connection, call: Call, state: State) -> None:
        _spend_nonce(connection, state)
        self._note_form("approval.granted", call, state)

    def _note_form(self, event: str, call: Call, state: State) -> None:
        approvals.record(
            self._store, event, state.nonce, call.client.caller, call.target, call.client.caller, "form"
        )


def _needed(approval: Approval) -> str:
    who = " and ".join(" or ".join(need) for need in approval.needs)
    return f"This call needs approval{f' from {who}' if who else ''}."


def _spend_nonce(connection: Connection, state: State) -> None:
    try:
        lasts = state.expires_at - time.time() + _CLOCK_SLACK_SECONDS
        counters.take(connection, f"request-state:{state.nonce}", counters.Limit(1, lasts))
    except counters.LimitReachedError:
        raise RefusedCallError(_SPENT) from None
