"""A request on its way through the gateway."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from mcpweir_core.encoding import digest
from mcpweir_core.text import visible
from mcpweir_core.wire.messages import Json, RpcRequest
from mcpweir_gateway.client import Client
from mcpweir_policies.decisions import Target
from mcpweir_policies.definitions import Definition
from mcpweir_policies.engine import Verdict
from mcpweir_policies.ledger import Ledger
from mcpweir_policies.policy_file import Trusted
from mcpweir_policies.private.scope import Restored


@dataclass
class Call:
    """The use of a tool, a prompt or a resource."""

    client: Client
    target: Target
    arguments: Json
    definition: Definition | None = None
    restored: Restored | None = None  # if set, the arguments hold real values that the client must not see

    @cached_property
    def digest(self) -> str:
        """The same for the identical call by the same caller, in whichever order its keys come."""
        server, kind, name, _ = self.target
        # Also as it was sent, or a state or an approval would confirm a guess at what a placeholder hides.
        arguments = [self.arguments, self.restored.sent] if self.restored else [self.arguments]
        return digest(json.dumps([self.client.identity, server, kind, name, *arguments], sort_keys=True))


@dataclass
class Passage:
    request: RpcRequest  # as the server will get it
    question: Json | None = None  # if set, the client gets this instead, and the server gets nothing
    headers: Mapping[str, str] = field(default_factory=dict)
    call: Call | None = None
    verdict: Verdict | None = None
    # If set, the call has used up an approval or a limit, and its further rounds need not do so again.
    paid_under: str = ""
    round: int = 0
    sources: list[tuple[Ledger, list[Trusted]]] = field(default_factory=list)
    tasks: dict[str, Target] = field(default_factory=dict)  # by the server's own ids
    task_calls: list[Call] = field(default_factory=list)  # without their arguments, which are not kept


def described(client: Client, target: Target) -> Json:
    """For the audit log."""
    caller, label = client.caller, target.label
    fields = {
        "user": caller.id,
        "name": caller.name,
        "groups": caller.groups,
        "client": caller.client_id,
        "server": target.server,
        "kind": target.kind,
        "target": label if len(label) <= 200 and label.isprintable() else visible(label, 200),
    }
    if caller.actors:
        fields["actors"] = caller.actors
    return fields | {"trace": client.trace_id} if client.trace_id else fields
