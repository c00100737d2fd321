"""A server on the official SDK that verifies tokens itself and keeps each caller's notes apart.

In this folder:

    mcpweir user add alice --group writers
    mcpweir serve &
    uvicorn server:app --port 9100

Then connect an MCP client to http://127.0.0.1:9100/mcp.
"""

import os
from collections import defaultdict

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from mcpweir import current_caller, protect

server = MCPServer("notes")
notes: defaultdict[str, list[str]] = defaultdict(list)


@server.tool()
def read_notes() -> list[str]:
    """List your notes."""
    return notes[current_caller().id]


@server.tool()
def add_note(text: str) -> str:
    """Keep a note."""
    caller = current_caller()
    if "notes:write" not in caller.scopes:
        raise ToolError("Your account may only read notes.")
    notes[caller.id].append(text)
    return "Saved."


app = protect(
    server.streamable_http_app(),
    issuer=os.environ.get("NOTES_ISSUER", "http://127.0.0.1:8400"),
    resource=os.environ.get("NOTES_URL", "http://127.0.0.1:9100/mcp"),
    scopes=["notes:read"],
    optional_scopes=["notes:write"],
)
