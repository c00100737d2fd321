"""Fixed resources, one template, and the page of an MCP App."""

import json
import re

import mcp_types as types
from mcp.shared.exceptions import MCPError

from .content import IMAGE

CHART_URI = "ui://reference/chart"
CHART_PAGE = "<!doctype html><title>Chart</title><meter max=3 value=2></meter>"
RESOURCES = {
    "test://static-text": ("A line of text.", "text/plain", {"text": "This text never changes."}),
    "test://static-binary": ("A one-pixel image.", "image/png", {"blob": IMAGE["data"]}),
    "test://watched-resource": ("Something to subscribe to.", "text/plain", {"text": "Watched."}),
    CHART_URI: ("The view of show_chart.", "text/html;profile=mcp-app", {"text": CHART_PAGE}),
}


async def list_resources(ctx, params):
    return types.ListResourcesResult(
        resources=[
            types.Resource(uri=uri, name=uri.rpartition("/")[2], description=description, mime_type=mime_type)
            for uri, (description, mime_type, _) in RESOURCES.items()
        ]
    )


async def list_templates(ctx, params):
    template = types.ResourceTemplate(
        uri_template="test://template/{id}/data", name="data", description="Its own id, as JSON."
    )
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_resource(ctx, params):
    if params.uri in RESOURCES:
        _, mime_type, body = RESOURCES[params.uri]
    elif match := re.fullmatch("test://template/([^/]+)/data", params.uri):
        mime_type, body = "application/json", {"text": json.dumps({"id": match[1]})}
    else:
        # SEP-2164 retired the code that 2025-11-25 uses.
        code = types.INVALID_PARAMS if ctx.protocol_version >= "2026-07-28" else -32002
        raise MCPError(code, "No such resource", {"uri": params.uri})
    return types.ReadResourceResult(contents=[{"uri": params.uri, "mimeType": mime_type, **body}])
