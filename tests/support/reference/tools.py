"""Tools that answer without the client's help."""

import json

import anyio

from .call import ToolError
from .catalog import Tools
from .content import AUDIO, IMAGE, STRING, embedded, record, result, text
from .resources import CHART_URI

TOOLS = Tools()

# The suite looks for each of these keywords, and for the name `address` in $defs.
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": STRING}}},
    "type": "object",
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
    "additionalProperties": False,
    "allOf": [{"anyOf": [{"required": ["email"]}, {"required": ["phone"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
}


@TOOLS.add()  # listed first, because the header scenarios call the first tool with no arguments
async def test_simple_text(call):
    """Returns one line of text."""
    return "One line of text."


@TOOLS.add()
async def test_image_content(call):
    """Returns a one-pixel image."""
    return [IMAGE]


@TOOLS.add()
async def test_audio_content(call):
    """Returns a millisecond of silence."""
    return [AUDIO]


@TOOLS.add()
async def test_embedded_resource(call):
    """Returns a resource inline."""
    return [embedded("test://embedded-resource", "Carried inside the result.")]


@TOOLS.add()
async def test_multiple_content_types(call):
    """Returns text, an image and a resource."""
    return [text("Three kinds."), IMAGE, embedded("test://mixed-content-resource", "[3]", "application/json")]


@TOOLS.add()
async def test_error_handling(call):
    """Always fails."""
    raise ToolError("Failed, as it always does.")


@TOOLS.add()
async def test_reconnection(call):
    """Closes its 2025-11-25 HTTP stream before it answers, so the client has to resume."""
    if call.ctx.close_sse_stream:
        await call.ctx.close_sse_stream()
        await anyio.sleep(0.1)
    return "Answered after the break."


@TOOLS.add(CONTACT)
async def json_schema_2020_12_tool(call, **contact):
    """Returns the contact that it was given."""
    return json.dumps(contact)


@TOOLS.add(record(region={**STRING, "x-mcp-header": "Region"}))
async def echo_region(call, region):
    """Returns an argument that 2026-07-28 repeats in a header."""
    return region


@TOOLS.add(record(name=STRING))
async def greet(call, name):
    """Greets by name."""
    return f"Hello, {name}!"


@TOOLS.add(meta={"ui": {"resourceUri": CHART_URI}})
async def show_chart(call):
    """Returns three values, for an MCP App to draw."""
    return result("3, 1, 2") | {"structuredContent": {"values": [3, 1, 2]}}
