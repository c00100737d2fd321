"""Announce a waiting approval. The message holds no argument, and its link grants nothing."""

import asyncio
import html
import logging
from datetime import UTC, datetime

from yarl import URL

from mcpweir_core import strict_json
from mcpweir_core.concurrency import Tasks
from mcpweir_core.text import visible
from mcpweir_gateway.settings import ApprovalSettings
from mcpweir_policies.approvals import Approval

log = logging.getLogger(__name__)

_PAUSES = (0, 1, 5, 25)
_TIMEOUT_SECONDS = 10


class Webhook:
    def __init__(self, settings: ApprovalSettings) -> None:
        self._settings = settings
        self._deliveries = Tasks()

    def announce(self, approval: Approval, link: str) -> None:
        if not self._settings.webhook:
            return
        caller, server, target = approval.caller, approval.target.server, visible(approval.target.label, 200)
        # Chat programs show `text`, and read <...> in it as markup.
        sentence = html.escape(f"{caller.name} wants to use {approval.target.title}.", quote=False)
        event = {
            "version": 1,
            "event": "approval.requested",
            "text": f"{sentence} Approve or deny: {link}",
            "id": approval.id,
            "url": link,
            "user": caller.name,
            "client": caller.client_id,
            "server": server,
            "target": target,
            "rules": approval.rules,
            "approvers": approval.needs,
            "expires": datetime.fromtimestamp(int(approval.expires_at), UTC),
        }
        self._deliveries.start(
            self._deliver(URL(self._settings.webhook, encoded=True), strict_json.dumps(event))
        )

    async def close(self) -> None:
        await self._deliveries.finish(1)

    async def _deliver(self, url: URL, body: bytes) -> None:
        import aiohttp  # only now, since it takes 7 MB

        from mcpweir_core.http_client import new_session

        timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
        headers = {**self._settings.webhook_headers, "Content-Type": "application/json"}
        async with new_session() as session:
            for pause in _PAUSES:
                await asyncio.sleep(pause)
                try:
                    async with session.post(
                        url, data=body, headers=headers, timeout=timeout, allow_redirects=False
                    ) as response:
                        if response.status < 300:
                            return
                        problem = f"HTTP {response.status}"
                except (aiohttp.ClientError, TimeoutError) as error:
                    problem = type(error).__name__  # its text holds the URL, which is often the secret
        log.warning("The approval webhook failed %d times: %s", len(_PAUSES), problem)
