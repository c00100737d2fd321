"""Errors that cross the parts."""


class OperatorError(Exception):
    """A mistake in a file, a command or the environment. The message says how to fix it."""


class NoDatabaseError(OperatorError):
    """A command that changes or shows stored state found none."""


class UnavailableError(Exception):
    """Nothing can be checked right now, so nothing is allowed. HTTP answers 503."""
