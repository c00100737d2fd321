"""`mcpweir demo`: real servers and a real client, on loopback."""
