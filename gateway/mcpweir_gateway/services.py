"""What the gateways of all servers share."""

from dataclasses import dataclass

from mcpweir_core.storage.store import Store
from mcpweir_gateway.privacy import Privacy
from mcpweir_gateway.settings import ApprovalSettings
from mcpweir_gateway.webhook import Webhook
from mcpweir_policies.approvals import Approvals
from mcpweir_policies.in_force import InForce


@dataclass(frozen=True)
class Services:
    issuer: str
    store: Store
    in_force: InForce
    approvals: Approvals
    approval_settings: ApprovalSettings
    webhook: Webhook
    privacy: Privacy
