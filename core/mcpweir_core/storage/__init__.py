"""The database, its migrations and the sealing of what it holds."""
