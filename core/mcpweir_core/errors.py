"""Errors that cross the parts."""


class OperatorError(Exception):
    """A mistake in a file, a command or the environment. The message says how to fix it."""


class UnavailableError(Exception):
    """Nothing can be checked right now, so nothing is allowed. HTTP answers 503."""
