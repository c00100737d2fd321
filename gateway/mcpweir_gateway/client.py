"""Who a request comes from."""

from collections.abc import Callable
from typing import NamedTuple

from mcpweir_core.tokens.access_tokens import Caller


class Client(NamedTuple):
    caller: Caller
    session: str = ""  # only clients before 2026-07-28 have one
    trace_id: str = ""
    call_tag: str = ""  # the same for all rounds of an older client's call
    is_revoked: Callable[[], bool] = lambda: False

    @property
    def identity(self) -> str:
        """What states, tasks and sessions are bound to. It outlasts a refresh of the token."""
        return " ".join((self.caller.id, self.caller.client_id, *self.caller.actors))
