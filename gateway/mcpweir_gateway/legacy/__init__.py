"""Clients of 2025-11-25 and earlier. Their messages are translated, and then take the one path."""
