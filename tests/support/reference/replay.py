"""Resumable 2025-11-25 streams (SEP-1699)."""

from mcp.server.streamable_http import EventMessage, EventStore


class ReplayLog(EventStore):
    """Keeps every event. An event's id is its position.

    The SDK names a stream by its request id alone, so a replay can include another session's events.
    """

    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        if not last_event_id.isdecimal() or int(last_event_id) >= len(self.events):
            return None
        resumed, _ = self.events[int(last_event_id)]
        for position, (stream_id, message) in enumerate(self.events):
            if position > int(last_event_id) and stream_id == resumed and message is not None:
                await send_callback(EventMessage(message, str(position)))
        return resumed
