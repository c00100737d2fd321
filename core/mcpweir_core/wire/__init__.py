"""The wire rules of MCP 2026-07-28."""
