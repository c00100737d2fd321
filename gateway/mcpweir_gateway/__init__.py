"""The gateway: puts tokens and policies in front of an MCP server."""
