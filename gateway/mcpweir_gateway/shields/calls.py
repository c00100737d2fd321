"""A shielded call: take its turn, check its handles, send it, note the owners, and filter its result."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from mcpweir_core.client.connection import Reply, Route, ServerError, UnreachableError
from mcpweir_core.concurrency import Tasks
from mcpweir_core.errors import UnavailableError
from mcpweir_core.wire import eras
from mcpweir_core.wire.messages import INVALID_PARAMS, Json, RpcError, RpcRequest, member, new_request
from mcpweir_gateway.passage import Call
from mcpweir_gateway.services import Services
from mcpweir_gateway.shields.lines import Lines
from mcpweir_gateway.shields.scope import ShieldScope
from mcpweir_gateway.shields.task_results import RUNNING, TaskResults
from mcpweir_gateway.upstream import Upstream
from mcpweir_policies.engine import Verdict
from mcpweir_policies.shields.handles import HandleUse, Pending, ShieldError
from mcpweir_policies.shields.turns import MAX_WAITING, Ticket

_QUESTION_SECONDS = 60
_SLOW_CLIENT_SECONDS = 1
_STOP_SECONDS = 2
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 1


@dataclass
class _Flight:
    call: Call
    request: RpcRequest
    route: Route
    use: HandleUse
    tickets: list[Ticket]
    pending: Pending | None = None
    is_watched: bool = True

    @property
    def must_be_seen_through(self) -> bool:
        """A server may go on after its client has hung up. Then so must the gateway."""
        return self.use.changes_owners or any(each.is_write for each in self.tickets)

    async def notify(self, message: Json | None) -> None:
        """A client that has left, or does not read, must not keep the others waiting."""
        if self.is_watched:
            try:
                async with asyncio.timeout(_SLOW_CLIENT_SECONDS):
                    await self.route.notify(message)
            except TimeoutError:
                self.is_watched = False

    def hand_over_tickets(self) -> list[Ticket]:
        tickets, self.tickets = self.tickets, []
        return tickets


class ShieldedCalls:
    def __init__(self, upstream: Upstream, services: Services, scope: ShieldScope) -> None:
        self.task_results = TaskResults(upstream, services.store)
        self._upstream = upstream
        self._database = services.store.database
        self._scope = scope
        self._flights = Tasks()
        self._lines = Lines(self._database)
        self._asking: dict[tuple[str, str], tuple[list[Ticket], Pending | None]] = {}

    async def send(self, call: Call, verdict: Verdict, request: RpcRequest, route: Route) -> Reply:
        held, pending = self._asking.pop((call.digest, str(request.params.get("requestState"))), ([], None))
        tickets = held or await self._take_turns(call, verdict, request)
        use = self._scope.judged(call.client, call.target, verdict)
        flight = _Flight(call, request, route, use, tickets, pending)
        if not flight.must_be_seen_through:
            return await self._fly(flight)
        work = self._flights.start(self._fly(flight))
        work.add_done_callback(lambda done: done.cancelled() or done.exception())  # its caller may be gone
        try:
            return await asyncio.shield(work)
        finally:
            flight.is_watched = False

    async def close(self) -> None:
        await self._flights.finish(_STOP_SECONDS)
        await self._lines.close()

    async def _take_turns(self, call: Call, verdict: Verdict, request: RpcRequest) -> list[Ticket]:
        taken: list[Ticket] = []
        try:
            for shield, ticket in self._scope.tickets(call.client, call.target, verdict):
                if not await self._lines.take(ticket, shield.wait):
                    limits = f"The limits are {shield.wait:g} s of waiting and {MAX_WAITING} waiting calls."
                    raise ShieldError(shield.id, f"The server is busy, so the call has not run. {limits}")
                taken.append(ticket)
            if taken:  # the call ahead may have ended the process, and some handles with it
                await self._upstream.link(call.client, request.capabilities)
        except BaseException:
            self._lines.give_back(taken)
            raise
        return taken

    async def _fly(self, flight: _Flight) -> Reply:
        use, route = flight.use, flight.route._replace(notify=flight.notify)
        try:
            if use.changes_owners:
                flight.pending = flight.pending or await self._database.write(use.begin)
            elif use.takes and flight.tickets:  # its handle may have passed to another while it waited
                await self._database.read(use.check)
            try:
                reply = await self._upstream.request(flight.call.client, flight.request, route)
            except UnreachableError:
                await self._settle(flight, None)
                raise
            return await self._land(flight, reply)
        finally:
            self._lines.give_back(flight.hand_over_tickets())

    async def _land(self, flight: _Flight, reply: Reply) -> Reply:
        use, result = flight.use, member(reply.message, "result")
        if "error" in reply.message:
            await self._settle(flight, None)
            return _with(reply, "error", use.screen_error(reply.message["error"])) if use.lists else reply
        if result.get("resultType") == "input_required":
            await self._pause(flight, result)
        elif result.get("resultType") == "task" and flight.request.method == "tools/call":
            await self._begin_task(flight, result)
        else:
            await self._settle(flight, result)
            if use.lists:
                return _with(reply, "result", await self._database.read(use.screen, result))
        return reply

    async def _settle(self, flight: _Flight, result: Json | None) -> None:
        pending = flight.pending
        if pending and (problem := await self._database.write(flight.use.settle, pending, result)):
            raise problem

    async def _pause(self, flight: _Flight, question: Json) -> None:
        """A server of 2026-07-28 has ended its round. An older one waits in the middle of its work."""
        if eras.RELAYS_ERRORS not in member(question, "_meta"):
            await self._settle(flight, None)
        elif flight.tickets or flight.pending:
            key = flight.call.digest, str(question.get("requestState"))
            self._stop_asking(key)
            self._asking[key] = flight.hand_over_tickets(), flight.pending
            asyncio.get_running_loop().call_later(_QUESTION_SECONDS, self._stop_asking, key)

    def _stop_asking(self, key: tuple[str, str]) -> None:
        tickets, _ = self._asking.pop(key, ([], None))
        self._lines.give_back(tickets)

    async def _begin_task(self, flight: _Flight, task: Json) -> None:
        client, task_id = flight.call.client, task.get("taskId")
        if not isinstance(task_id, str):
            raise ServerError("made a task without an id")
        if flight.pending:
            await self.task_results.expect(client, flight.request, task_id, flight.pending)
        if task.get("status") in RUNNING and (flight.pending or flight.tickets):
            self._flights.start(self._follow(flight, task_id, flight.hand_over_tickets()))
        await self.task_results.handle(client, flight.request, flight.use, task)

    async def _follow(self, flight: _Flight, task_id: str, tickets: list[Ticket]) -> None:
        """To its end, since its client need never ask."""
        client, upstream = flight.call.client, self._upstream
        poll = new_request("tasks/get", flight.request.capabilities, taskId=task_id)
        pause, deadline = _FIRST_POLL_SECONDS, time.monotonic() + upstream.timeout
        try:
            while time.monotonic() < deadline:
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
                with contextlib.suppress(ServerError, RpcError, UnavailableError):
                    route = Route(
                        origin=flight.route.origin, credential=upstream.credential_for(client.caller)
                    )
                    answer = (await upstream.request(client, poll, route)).message
                    if member(answer, "error").get("code") == INVALID_PARAMS:  # the task is no more
                        return
                    # Any other error is the poll's, and the task may still be writing.
                    if "result" in answer and (task := answer["result"]).get("status") not in RUNNING:
                        await self.task_results.handle(client, poll, flight.use, task | {"taskId": task_id})
                        return
        finally:
            self._lines.give_back(tickets)


def _with(reply: Reply, key: str, value: Json) -> Reply:
    return reply._replace(message=reply.message | {key: value}, raw=None)
