"""What one running server remembers."""

from dataclasses import dataclass, field

from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus


@dataclass
class LegacyClient:
    session: ServerSession
    log_level: str = "debug"
    uris: set = field(default_factory=set)


class State:
    def __init__(self, background):
        self.background = background
        self.bus = InMemorySubscriptionBus()
        self.legacy_clients = {}
        self.tasks = {}
        self.cancellations = 0

    def legacy_client(self, session):
        # The SDK makes a session object per request; the initialize parameters last for the connection.
        return self.legacy_clients.setdefault(id(session.client_params), LegacyClient(session))
