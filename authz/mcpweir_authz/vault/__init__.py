"""The token vault: users' accounts at third parties, kept on behalf of MCP servers."""
