"""The Tasks extension (SEP-2663). In 2025-11-25, which lacks it, the same tools run to their end."""

import json
import secrets
from datetime import UTC, datetime
from typing import Annotated

import anyio
import mcp_types as types
from mcp import Method
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import Field

from .call import fitting, form, wire
from .catalog import Tools
from .content import BOOLEAN, STRING, record, result

EXTENSION = "io.modelcontextprotocol/tasks"
NEEDED = {"extensions": {EXTENSION: {}}}
IN_ORDER = Field(union_mode="left_to_right")
TOOLS = Tools()


class Task:
    def __init__(self, call):
        self.call, self.scope, self.answered = call, anyio.CancelScope(), anyio.Event()
        self.pending, self.answers = {}, {}
        self.fields = {"taskId": secrets.token_urlsafe(), "ttlMs": 3_600_000, "pollIntervalMs": 100}
        self.move_to("working")
        self.fields["createdAt"] = self.fields["lastUpdatedAt"]

    def move_to(self, status, **detail):
        if self.fields.get("status") not in ("completed", "failed", "cancelled"):
            self.fields |= {"status": status, "lastUpdatedAt": datetime.now(UTC).isoformat()}
            self.detail = detail

    async def run(self, work):
        with self.scope:
            try:
                self.move_to("completed", result=result(await work(self)))
            except MCPError as error:
                self.move_to("failed", error=wire(error.error))

    async def ask(self, **requests):
        self.call.require(requests)
        self.pending, self.answers, self.answered = requests, {}, anyio.Event()
        self.receive({})
        await self.answered.wait()
        return self.answers

    def receive(self, responses):
        self.answers |= fitting(self.pending, responses)
        self.pending = {key: request for key, request in self.pending.items() if key not in self.answers}
        if self.pending:
            self.move_to("input_required", inputRequests={k: wire(v) for k, v in self.pending.items()})
        else:
            self.move_to("working")
            self.answered.set()


async def start(call, work, required=False):
    """Runs `work`, which is given something with an `ask` method, as a task if the client allows it."""
    if call.modern and EXTENSION in call.capabilities.get("extensions", {}):
        task = Task(call)
        call.state.tasks[task.fields["taskId"]] = task
        call.state.background.start_soon(task.run, work)
        return {"resultType": "task", **task.fields}
    if call.modern and required:
        raise call.lacks(NEEDED)
    return await work(call)


class TaskParams(types.RequestParams):
    task_id: str
    # An entry that is no response at all is ignored, like one that was not asked for.
    input_responses: dict[str, Annotated[types.InputResponse | dict, IN_ORDER]] | None = None


class TaskResult(types.Result, extra="allow"):
    pass


async def serve(ctx, params):
    if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
    if EXTENSION not in (ctx.session.client_capabilities.extensions or {}):
        data = {"requiredCapabilities": NEEDED}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "The client must declare tasks", data)
    if not (task := ctx.lifespan_context.tasks.get(params.task_id)):
        raise MCPError(types.INVALID_PARAMS, "No such task")
    if ctx.method == "tasks/get":
        return TaskResult(**task.fields, **task.detail)
    if ctx.method == "tasks/update":
        task.receive(params.input_responses)
    else:
        task.move_to("cancelled")
        task.scope.cancel()
    return TaskResult()


METHODS = [
    Method(f"tasks/{v}", TaskParams, TaskResult, name_param="taskId") for v in ("get", "update", "cancel")
]


def after(seconds, outcome):
    async def work(_):
        await anyio.sleep(seconds)
        if isinstance(outcome, MCPError):
            raise outcome
        return outcome

    return work


def asking(**requests):
    async def work(asker):
        return json.dumps(await asker.ask(**requests))

    return work


@TOOLS.add(record(optional=["label"], seconds={"type": "number", "minimum": 0}, label=STRING))
async def slow_compute(call, seconds, label="the job"):
    """Takes the given time."""
    return await start(call, after(seconds, f"Finished {label}."))


@TOOLS.add()
async def failing_job(call):
    """Ends in a tool error. Needs tasks."""
    return await start(call, after(0.2, result("The job went wrong.", is_error=True)), required=True)


@TOOLS.add()
async def protocol_error_job(call):
    """Ends in a JSON-RPC error."""
    return await start(call, after(0, MCPError(types.INTERNAL_ERROR, "The job crashed")))


@TOOLS.add(record(optional=["filename"], filename=STRING))
async def confirm_delete(call, filename="the file"):
    """Waits for a confirmation, and deletes nothing."""
    return await start(call, asking(confirm=form(f"Delete {filename}?", confirm=BOOLEAN)))


@TOOLS.add()
async def multi_input(call):
    """Waits for two forms at once."""
    return await start(call, asking(name=form("Who?", name=STRING), confirm=form("Sure?", confirm=BOOLEAN)))


@TOOLS.add()
async def test_tool_with_task(call):
    """Asks for a name first, and then becomes a task. Needs tasks."""
    answers = await call.ask(user_name=form("Who is calling?", name=STRING))
    return await start(call, after(0, json.dumps(answers)), required=True)
