"""The policy engine: decides whether a call may run."""
