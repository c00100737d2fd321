"""What the engine is asked about, and what it answers."""

import re
from typing import Literal, NamedTuple

from mcpweir_core.text import visible
from mcpweir_policies.patterns import Kind

Effect = Literal["allow", "ask", "deny"]
Needs = tuple[tuple[str, ...], ...]

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,31}:")


class Hints(NamedTuple):
    """A tool's annotations. Until it is pinned they are the spec's cautious defaults, whatever it claims."""

    pinned: bool = False
    read_only: bool = False
    destructive: bool = True
    idempotent: bool = False
    open_world: bool = True


class Target(NamedTuple):
    server: str
    kind: Kind
    name: str  # of a tool or a prompt, or the URI of a resource
    hints: Hints = Hints()

    @property
    def label(self) -> str:
        """For logs. A URI carries values, as arguments do, so only its scheme is given."""
        if self.kind != "resources":
            return self.name
        scheme = _SCHEME.match(self.name)
        return f"{scheme[0] if scheme else ''}*"

    @property
    def title(self) -> str:
        """For people."""
        return f"{self.server}/{visible(self.label, 200)}"


class Decision(NamedTuple):
    effect: Effect
    rules: tuple[str, ...] = ()  # the one that allows or denies, or all that ask
    reason: str = ""
    approvers: Needs = ()  # somebody from each of these lists must approve
    missing_scopes: tuple[str, ...] = ()

    @property
    def allowed(self) -> bool:
        return self.effect == "allow"

    @property
    def rule(self) -> str | None:
        return self.rules[0] if self.rules else None

    def asking(self, rule: str, reason: str, approvers: list[str] | None) -> "Decision":
        """This decision, narrowed by one more reason to ask."""
        earlier = self if self.effect == "ask" else Decision("ask")
        needs = (*earlier.approvers, tuple(approvers)) if approvers else earlier.approvers
        reasons = earlier.reason if reason in earlier.reason else f"{earlier.reason} {reason}".strip()
        return Decision("ask", (*earlier.rules, rule), reasons, tuple(dict.fromkeys(needs)))
