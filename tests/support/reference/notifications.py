"""Progress, logs, cancellation and change notifications, with the tools that cause them."""

from typing import get_args

import anyio
import mcp_types as types
from mcp.server.subscriptions import ListenHandler, PromptsListChanged, ResourceUpdated, ToolsListChanged

from .catalog import Tools
from .content import STRING, record

TOOLS = Tools()
LEVELS = get_args(types.LoggingLevel)


async def listen(ctx, params):
    return await ListenHandler(ctx.lifespan_context.bus)(ctx, params)


async def join(ctx, params):
    ctx.lifespan_context.legacy_client(ctx.session)


async def subscribe(ctx, params):
    ctx.lifespan_context.legacy_client(ctx.session).uris.add(params.uri)
    return {}


async def unsubscribe(ctx, params):
    ctx.lifespan_context.legacy_client(ctx.session).uris.discard(params.uri)
    return {}


async def set_level(ctx, params):
    ctx.lifespan_context.legacy_client(ctx.session).log_level = params.level
    return {}


async def log(call, words):
    if call.modern:
        threshold = call.ctx.meta.get(types.LOG_LEVEL_META_KEY)
    else:
        threshold = call.state.legacy_client(call.ctx.session).log_level
    if threshold and LEVELS.index(threshold) <= LEVELS.index("info"):
        message = types.LoggingMessageNotification(params={"level": "info", "data": words})
        await call.ctx.session.send_notification(message, call.ctx.request_id)


@TOOLS.add()
async def test_tool_with_logging(call):
    """Logs three messages at the info level."""
    for stage in ("Beginning.", "Halfway.", "Ending."):
        await log(call, stage)
        await anyio.sleep(0.05)
    return "Logged."


@TOOLS.add()
async def test_logging_tool(call):
    """Logs one message at the info level."""
    await log(call, "Called.")
    return "Logged."


@TOOLS.add()
async def test_tool_with_progress(call):
    """Reports 0, 50 and 100 out of 100."""
    for done in (0, 50, 100):
        await call.ctx.session.report_progress(done, 100)
        await anyio.sleep(0.05)
    return "Finished."


@TOOLS.add()
async def wait_forever(call):
    """Reports progress once, then waits until it is cancelled."""
    try:
        await call.ctx.session.report_progress(1)
        await anyio.sleep_forever()
    except anyio.get_cancelled_exc_class():
        call.state.cancellations += 1
        raise


@TOOLS.add()
async def cancellations(call):
    """Returns how many calls of wait_forever were cancelled."""
    return str(call.state.cancellations)


@TOOLS.add(record(uri=STRING))
async def touch(call, uri):
    """Tells the resource's subscribers that it was updated."""
    await call.state.bus.publish(ResourceUpdated(uri))
    for client in list(call.state.legacy_clients.values()):
        if uri in client.uris:
            await client.session.send_resource_updated(uri)
    return "Announced."


@TOOLS.add()
async def test_trigger_tool_change(call):
    """Announces a change to the tools, and changes none."""
    await call.state.bus.publish(ToolsListChanged())
    for client in list(call.state.legacy_clients.values()):
        await client.session.send_tool_list_changed()
    return "Announced."


@TOOLS.add()
async def test_trigger_prompt_change(call):
    """Announces a change to the prompts, and changes none."""
    await call.state.bus.publish(PromptsListChanged())
    for client in list(call.state.legacy_clients.values()):
        await client.session.send_prompt_list_changed()
    return "Announced."
