"""Shields close faults of a server without a change to its code."""
