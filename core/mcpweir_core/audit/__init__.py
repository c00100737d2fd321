"""The audit log: JSON Lines, in one hash chain per writing process."""
