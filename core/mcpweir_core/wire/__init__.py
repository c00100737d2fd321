"""The wire rules of MCP."""
