"""An MCP server on the official SDK, with the fixtures that the conformance suite calls.

It shares no code with the gateway, so a result that differs through the gateway is the gateway's doing.
"""

from .transports import create_app

__all__ = ["create_app"]
