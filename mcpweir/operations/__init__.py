"""What running mcpweir for a company needs: its network, metrics, logs, TLS and backups."""
