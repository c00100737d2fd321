"""Hand-made MCP requests, since the SDK's client refuses to send a bad one."""

import json

from mcpweir_core.wire import mirrored_headers
from tests.support.deployment import present

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def message(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": {"_meta": META, **params}}


def mcp_request(token, body, headers=None, content=None):
    """Keyword arguments for httpx, with the headers that mirror `body`."""
    name = body["params"].get("name", body["params"].get("uri", body["params"].get("taskId")))
    defaults = {
        "Authorization": token and f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": body["method"],
        "Mcp-Name": mirrored_headers.encode(name) if isinstance(name, str) else None,
    }
    return {"headers": present(defaults | (headers or {})), "content": content or json.dumps(body)}
