"""What a worker passes on to another when the client hangs up."""

import asyncio
import json
from unittest.mock import AsyncMock, Mock

import pytest

from mcpweir_core import interruption
from mcpweir_gateway.route import GatewayRoute
from mcpweir_gateway.shares import Shares

HEADERS = {b"content-type": b"application/json", b"mcp-session-id": b"a"}


@pytest.mark.parametrize(("method", "runs_on"), [("tasks/result", False), ("tools/call", True)])
def test_an_older_clients_hanging_up_ends_its_wait_for_a_task_but_not_its_call(method, runs_on, monkeypatch):
    monkeypatch.setattr(interruption, "_WATCH_AFTER_SECONDS", 0)
    body, steps = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method}).encode(), []
    receive = AsyncMock(side_effect=[{"type": "http.request", "body": body}, {"type": "http.disconnect"}])

    async def relay(*_request):
        steps.append("began")
        for _ in range(100):
            await asyncio.sleep(0)
        steps.append("ended")

    guard = Mock(serve=lambda handler, *request: handler(Mock(), HEADERS, *request))
    workers = Mock(find_other=lambda _key: Mock(relay=relay))
    route = GatewayRoute(guard, AsyncMock(), Mock(), workers, None, Shares())
    asyncio.run(route({"method": "POST"}, receive, AsyncMock()))
    assert steps == (["began", "ended"] if runs_on else ["began"])
