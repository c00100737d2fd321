"""A raw MCP client. Whatever the server's era and transport, it is used with 2026-07-28 messages."""
