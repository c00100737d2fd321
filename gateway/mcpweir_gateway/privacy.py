"""Placeholders at the gateway: the last step before a client sees a server's message, and the way back."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from cachetools import TTLCache

from mcpweir_core import strict_json
from mcpweir_core.client.connection import Reply
from mcpweir_core.errors import UnavailableError
from mcpweir_core.storage.store import Store
from mcpweir_core.wire import messages
from mcpweir_core.wire.messages import Json, member, named_entries
from mcpweir_gateway.client import Client
from mcpweir_gateway.passage import Call, Passage, described
from mcpweir_gateway.refusals import RefusedCallError
from mcpweir_policies.decisions import Target
from mcpweir_policies.engine import Policy
from mcpweir_policies.in_force import InForce
from mcpweir_policies.private.hiding import Search
from mcpweir_policies.private.schemas import widened_tool
from mcpweir_policies.private.scope import entries_for, entries_of_server, restored
from mcpweir_policies.private.section import Restore
from mcpweir_policies.private.table import Table
from mcpweir_policies.private.values import UninspectableError, Value

T = TypeVar("T")

_CACHED_BYTES = 256 << 20
_CACHED_SECONDS = 600
_LONGEST_ON_THE_LOOP = 8 * 1024
_DEFINITIONS = ("tools/list", "prompts/list", "server/discover")


class Privacy:
    """One for all servers, as a user's placeholders are."""

    def __init__(self, store: Store, in_force: InForce) -> None:
        self._store = store
        self._in_force = in_force
        self._tables: TTLCache[str, Table] = TTLCache(
            _CACHED_BYTES, _CACHED_SECONDS, getsizeof=lambda table: min(table.weight, _CACHED_BYTES)
        )

    async def restore(self, call: Call) -> None:
        """From here on the call holds real values, which is what rules, limits and data flow judge."""
        policy, caller = self._in_force.policy, call.client.caller
        entries, section = entries_for(policy, caller, call.target), policy.file.private
        if not (section and any(isinstance(each, Restore) for each in entries)):
            return
        if section.placeholder.search(sent := strict_json.dumps(call.arguments).decode()):
            table = await self._table_of(caller.id)
            schema = call.definition.schema if call.definition else None
            work = partial(restored, policy, entries, table, schema, call.arguments)
            if found := await _run(work, len(sent)):
                call.restored, call.arguments = found, found.arguments

    async def reply(self, server: str, client: Client, passage: Passage, reply: Reply) -> Reply:
        policy, method = self._policy_for(passage), passage.request.method
        if method == "tools/list" and entries_of_server(policy, client.caller, server):
            result = member(reply.message, "result")
            result["tools"] = [
                widened_tool(each, entries_for(policy, client.caller, Target(server, "tools", each["name"])))
                for each in named_entries(result.get("tools"), "name")
            ]
        try:
            message = await self._hidden(server, client, passage, reply.message, reply.raw)
        except (UninspectableError, UnavailableError) as error:
            why = (
                str(error)
                if isinstance(error, UninspectableError)
                else "its placeholders could not be stored"
            )
            target = passage.call.target if passage.call else Target(server, "tools", method)
            self._store.audit.note("private.withheld", **described(client, target), why=why)
            raise RefusedCallError(
                f"The request has run, but its result was withheld, since {why}."
            ) from None
        return reply if message is reply.message else reply._replace(message=message, raw=None)

    async def notification(self, server: str, client: Client, passage: Passage, message: Json) -> Json | None:
        try:
            return await self._hidden(server, client, passage, message, None)
        except (UninspectableError, UnavailableError):
            return None

    async def _hidden(
        self, server: str, client: Client, passage: Passage, message: Json, raw: bytes | None
    ) -> Json:
        policy, call = self._policy_for(passage), passage.call
        if (section := policy.file.private) is None:
            return message
        data = raw or messages.encode(message)
        of_server = entries_of_server(policy, client.caller, server)
        entries = of_server
        if targets := _targets(server, passage, message):
            entries = [each for target in targets for each in entries_for(policy, client.caller, target)]
        if not (entries or of_server) or (passage.request.method in _DEFINITIONS and "result" in message):
            if not (section.restore and section.may_hold_placeholder(data)):
                return message
            search = Search(section, [], None, [], [])  # which finds only look-alikes
            return await _run(lambda: search.run(message).rewritten({}), len(data))
        table = await self._table_of(client.caller.id)
        echoes = await _echoes(policy, client, passage, table)
        tools = {each.definition for each in (call, *passage.task_calls) if each and each.definition}
        findings = await _run(
            lambda: Search(section, entries, table.lexicon, echoes, tools).run(message),
            len(data) + len(echoes),
        )
        names = table.lasting_names(findings.values, section.expires_after)
        if len(names) < len(findings.values):
            names = await self._store.database.write(table.name, findings.values, section.expires_after)
        return await _run(partial(findings.rewritten, names), len(data))

    def _policy_for(self, passage: Passage) -> Policy:
        return (
            passage.call.restored.policy if passage.call and passage.call.restored else self._in_force.policy
        )

    async def _table_of(self, user: str) -> Table:
        table = self._tables.get(user) or Table(user, self._store.master_key)
        await self._store.database.read(table.follow)
        self._tables[user] = table
        return table


async def _echoes(policy: Policy, client: Client, passage: Passage, table: Table) -> Collection[Value]:
    """The values that it may hand back. Which ones a task was given is not kept, so there all count."""
    if passage.call and passage.call.restored:
        return passage.call.restored.values
    entries = (
        each for tool in set(passage.tasks.values()) for each in entries_for(policy, client.caller, tool)
    )
    if any(isinstance(each, Restore) for each in entries):
        return await asyncio.to_thread(table.elusive_values)
    return ()


def _targets(server: str, passage: Passage, message: Json) -> set[Target]:
    """What it is the result of. Nothing for the rest: an older server does not say which call it is about."""
    result = member(message, "result")
    if "method" in message or "inputRequests" in result:
        return set()
    if passage.call and passage.call.target.kind == "resources":  # a folder can return its files
        uris = (each["uri"] for each in named_entries(result.get("contents"), "uri"))
        return {passage.call.target, *(Target(server, "resources", each) for each in uris)}
    return {passage.call.target} if passage.call else set(passage.tasks.values())


async def _run(work: Callable[[], T], size: int) -> T:
    return work() if size <= _LONGEST_ON_THE_LOOP else await asyncio.to_thread(work)
