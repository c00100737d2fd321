"""The shields of one server, as they apply to one caller."""

from collections.abc import Sequence

from mcpweir_core.encoding import new_id
from mcpweir_core.wire.messages import Json
from mcpweir_gateway.client import Client
from mcpweir_gateway.services import Services
from mcpweir_gateway.upstream import Upstream
from mcpweir_policies.decisions import Target
from mcpweir_policies.engine import Verdict
from mcpweir_policies.patterns import fits
from mcpweir_policies.shields.handles import HandleUse
from mcpweir_policies.shields.owners import Owners
from mcpweir_policies.shields.section import OneAtATime, Shield
from mcpweir_policies.shields.turns import Ticket


class ShieldScope:
    def __init__(self, upstream: Upstream, services: Services) -> None:
        self._upstream = upstream
        self._store = services.store
        self._in_force = services.in_force

    def owners(self, client: Client, verdict: Verdict | None = None) -> Owners:
        """A call that was judged keeps its own version of the policy."""
        shields = verdict.section if verdict else self._in_force.policy.file.shields
        kinds = shields.kinds if shields else {}
        upstream, space = self._upstream, self._space(client)
        return Owners(
            self._store.mac, kinds, upstream.name, client.caller, space, upstream.process_of(client)
        )

    def judged(self, client: Client, target: Target, verdict: Verdict) -> HandleUse:
        return HandleUse(self.owners(client, verdict), target, verdict.shields, verdict.readings)

    def assumed(self, client: Client, target: Target, readings: Sequence[Json] = ()) -> HandleUse:
        """Where the whole arguments are not known, a shield whose condition needs them applies."""
        plan = self._in_force.policy.plan(client.caller, target)
        selectors = {id(step.selector): step.selector for each in plan.hurdles for step in each.steps}
        shields = [each for each in selectors.values() if isinstance(each, Shield)]
        return HandleUse(self.owners(client), target, shields, readings)

    def tickets(self, client: Client, target: Target, verdict: Verdict) -> list[tuple[OneAtATime, Ticket]]:
        """Sorted, so that two calls join their lines in the same order."""
        server, name = target.server.lower(), f"{target.server}/{target.name}"
        # Processes of their own can still write to one file, unless each is given a folder for it.
        space = self._space(client) if self._upstream.keeps_files else ""
        shields = sorted((each for each in verdict.shields if isinstance(each, OneAtATime)), key=_label)
        return [
            (
                shield,
                Ticket(
                    new_id(),
                    self._store.mac("line", server, space, shield.id),
                    any(fits(pattern, name, is_broad=True) for pattern in shield.tools or ()),
                ),
            )
            for shield in shields
        ]

    def _space(self, client: Client) -> str:
        return client.caller.id if self._upstream.is_per_user else ""


def _label(shield: Shield) -> str:
    return shield.label
