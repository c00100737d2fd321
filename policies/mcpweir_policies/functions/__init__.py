"""The pure functions that a condition may call. Each raises ValueError rather than guess."""
