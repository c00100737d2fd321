"""A result that comes through a task is shielded like that of the call itself, on whichever replica."""

import time
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from mcpweir_core.durations import DAY
from mcpweir_core.storage.database import take_turns
from mcpweir_core.storage.schema import ledger
from mcpweir_core.storage.store import Store
from mcpweir_core.wire.messages import Json, RpcRequest, member
from mcpweir_gateway.client import Client
from mcpweir_gateway.upstream import Upstream
from mcpweir_policies.shields import results
from mcpweir_policies.shields.handles import HandleUse, Pending, ShieldError

RUNNING = ("working", "input_required")

_KEPT_SECONDS = 30 * DAY


class TaskResults:
    def __init__(self, upstream: Upstream, store: Store) -> None:
        self._upstream = upstream
        self._store = store

    async def expect(self, client: Client, request: RpcRequest, task_id: str, pending: Pending) -> None:
        key = await self._key(client, request, task_id)
        await self._store.database.write(self._put, key, {"pending": pending})

    async def handle(self, client: Client, request: RpcRequest, use: HandleUse, task: Json) -> None:
        """It changes `task`, which still has the server's own id."""
        database = self._store.database
        try:
            if use.changes_owners and ("result" in task or "error" in task):
                key = await self._key(client, request, str(task.get("taskId")))
                if reason := await database.write(self._settle_once, key, use, task.get("result")):
                    task["result"] = results.refusal(reason)
                    return
            if use.lists and "result" in task:
                task["result"] = await database.read(use.screen, member(task, "result"))
        except ShieldError as error:
            task["result"] = results.refusal(str(error))
        finally:
            if use.lists:
                task.pop("statusMessage", None)
                task |= {"error": use.screen_error(member(task, "error"))} if "error" in task else {}

    def _settle_once(self, connection: Connection, key: str, use: HandleUse, result: Any) -> str | None:
        """Why it must be withheld. Fetching an old result again must not bring back a released handle."""
        take_turns(connection, key)
        sealed = connection.scalar(select(ledger.c.sealed_value).where(ledger.c.key == key))
        kept: dict[str, Any] = self._store.master_key.unseal_json(sealed, key) if sealed else {}
        if "pending" in kept:
            problem = use.settle(connection, Pending(*kept["pending"]), member(result) or None)
            self._put(connection, key, kept := {"withheld": str(problem)} if problem else {})
        return kept.get("withheld")

    def _put(self, connection: Connection, key: str, value: Json) -> None:
        connection.execute(delete(ledger).where(ledger.c.key == key))
        if value:
            sealed, until = self._store.master_key.seal_json(value, key), time.time() + _KEPT_SECONDS
            connection.execute(insert(ledger).values(key=key, sealed_value=sealed, expires_at=until))

    async def _key(self, client: Client, request: RpcRequest, task_id: str) -> str:
        scope = await self._upstream.task_scope(client, request.capabilities)
        return self._store.mac("shielded task", client.caller.id, scope, ascii(task_id))
