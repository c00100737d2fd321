"""The demo's story. Every line reports a real request."""

import asyncio
import contextlib
import json
import logging
import re
import signal
import sys
import threading
import time
from typing import Any

import httpx2
import jwt
from mcp import Client
from mcp.shared.auth import OAuthToken
from mcp.types import TextContent

from mcpweir.demo.browser import Browser, Page
from mcpweir.demo.client import MemoryStorage, connect, sign_in_provider
from mcpweir.demo.find_shield_prove import FindShieldProve
from mcpweir.demo.stage import APPROVER, RULES, USER, Stage, set_up
from mcpweir.demo.transcript import Transcript, expect


def run(*, keep: bool) -> None:
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the servers are ended too
    transcript = Transcript()
    transcript.chapter("Start a shop server, and mcpweir in front of it")
    with set_up() as stage, Browser() as browser:
        Story(stage, transcript, browser).tell()
        if keep:
            _print_directions(stage, transcript)
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()
    transcript.say(
        "\nBoth servers are stopped." + ("" if keep else " `mcpweir demo --keep` leaves them running.")
    )


class Story:
    def __init__(self, stage: Stage, transcript: Transcript, browser: Browser) -> None:
        self._stage = stage
        self._out = transcript
        self._browser = browser

    def tell(self) -> None:
        stage, out = self._stage, self._out
        out.say(f"shop     {stage.shop_upstream}  (official SDK, no security of its own)")
        out.say(f"mcpweir  {stage.shop_url}  with these rules:\n\n")
        out.say(RULES, "dim")
        loop = FindShieldProve(stage, out)

        out.chapter("An audit reads the shop and the policy, and calls no tool")
        loop.audit()
        out.chapter("The fuzzer calls the shop as two users, and proves what the rules do not stop")
        loop.find()
        out.chapter("It has written shields for those faults. They go into the policy, with no restart")
        loop.shield()
        out.chapter("The official MCP client connects, and a person signs in")
        tokens, client_id = asyncio.run(self._use_the_shop())
        out.chapter("The operator revokes the user")
        self._revoke(tokens, client_id)
        out.chapter("A second campaign looks for those faults again, with another seed")
        loop.prove()
        out.chapter("The audit log has all of it")
        for command in (("log", "show", "--event", "approval", "--user", USER), ("log", "verify")):
            out.command(command)
            out.say(re.sub(r"(approval=\w{8})\w+", r"\1…", stage.command(*command)))

    async def _use_the_shop(self) -> tuple[OAuthToken, str]:
        stage, out, storage = self._stage, self._out, MemoryStorage()
        status = self._status_with(None)
        expect(status == 401, "a request without a token is refused")
        out.outcome("request without a token", f"HTTP {status}, with directions to sign in", allowed=False)
        async with connect(stage.shop_url, sign_in_provider(stage.shop_url, storage, self._visit)) as client:
            tokens = OAuthToken.model_validate(storage.tokens)
            claims = jwt.decode(tokens.access_token, options={"verify_signature": False})
            summary = f"scope {claims['scope']}, {claims['exp'] - claims['iat']} s, only for {claims['aud']}"
            out.outcome("code and PKCE for a token", summary, allowed=True)
            out.chapter("It calls the shop through mcpweir")
            order_id = await self._shop(client)
            await self._call(client, "refund", {"order_id": order_id, "amount": 20})
            out.chapter("A large refund waits for a second person, and then runs once")
            await self._refund_with_approval(client, {"order_id": order_id, "amount": 200})
        return tokens, claims["client_id"]

    def _visit(self, authorization_url: str) -> str:
        out, browser = self._out, self._browser
        out.outcome("discover and register", httpx2.URL(authorization_url).params["client_id"], allowed=True)
        consent = browser.submit(browser.get(authorization_url), username=USER, password=self._stage.password)
        expect(Page(consent).action.endswith("/consent"), "the password is accepted")
        out.outcome("sign-in page", f"signed in as {USER}", allowed=True)
        callback = browser.submit(consent, decision="allow").headers["location"]
        out.outcome("consent page", f'"{Page(consent).heading}" Allow', allowed=True)
        return callback

    async def _shop(self, client: Client) -> str:
        names = [tool.name for tool in (await client.list_tools()).tools]
        expect("wipe_orders" not in names, "a forbidden tool is hidden")
        self._out.outcome("tools/list", f"{', '.join(names)} (wipe_orders is hidden)", allowed=True)
        cart = await self._call(client, "create_cart", {})
        await self._call(client, "add_item", {**cart, "item": "samovar"})
        await self._call(client, "checkout", {**cart, "delivery_date": "tomorrow"}, allowed=False)
        return str((await self._call(client, "checkout", cart))["order_id"])

    async def _refund_with_approval(self, client: Client, arguments: dict[str, Any]) -> None:
        link = await self._call(client, "refund", arguments, allowed=False)
        with Browser() as browser:
            page = browser.submit(browser.get(link), username=APPROVER, password=self._stage.password)
            outcome = Page(browser.submit(page, decision="approve")).heading
        expect("approved" in outcome, "finance can approve the call")
        self._out.outcome("approval page", f'{APPROVER}: "{Page(page).heading}" Approve', allowed=True)
        await self._call(client, "refund", arguments)
        await self._call(client, "refund", arguments, allowed=False)

    async def _call(
        self, client: Client, tool: str, arguments: dict[str, Any], *, allowed: bool = True
    ) -> Any:
        """The structured result, or the link at which the call can be approved."""
        result = await client.call_tool(tool, arguments)
        expect(result.is_error != allowed, f"{tool} is {'allowed' if allowed else 'refused'}")
        text = " ".join(block.text for block in result.content if isinstance(block, TextContent))
        shown = ", ".join(f"{name}={value}" for name, value in arguments.items() if not name.endswith("_id"))
        self._out.outcome(
            f"{tool}({shown})",
            json.dumps(result.structured_content)
            if allowed
            else text.partition(". ")[0].rpartition("arguments: ")[2],
            allowed=allowed,
        )
        return result.structured_content if allowed else "".join(re.findall(r"http://\S+", text))

    def _revoke(self, tokens: OAuthToken, client_id: str) -> None:
        out = self._out
        expect(self._status_with(tokens.access_token) != 401, "the token works before the revocation")
        out.command(("revoke", "--user", USER))
        out.say(self._stage.command("revoke", "--user", USER))
        revoked_at = time.monotonic()
        while (status := self._status_with(tokens.access_token)) != 401:
            expect(time.monotonic() - revoked_at < 1, "the token is refused within a second")
        delay = (time.monotonic() - revoked_at) * 1000
        out.outcome(
            "the same access token", f"HTTP {status}, {delay:.0f} ms after the command", allowed=False
        )
        form = {"grant_type": "refresh_token", "refresh_token": tokens.refresh_token, "client_id": client_id}
        answer = self._browser.post(f"{self._stage.issuer}/token", data=form)
        expect(answer.status_code == 400, "the refresh token is refused")
        out.outcome(
            "its refresh token", f"HTTP {answer.status_code}, {answer.json()['error']}", allowed=False
        )

    def _status_with(self, token: str | None) -> int:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self._browser.post(self._stage.shop_url, json={}, headers=headers).status_code


def _print_directions(stage: Stage, transcript: Transcript) -> None:
    transcript.chapter("Try it with your own client")
    transcript.say(
        f"MCP URL    {stage.shop_url}  (Streamable HTTP)\n"
        f"User name  {USER}\n"
        f"Password   {stage.password}  (also of {APPROVER}, who approves refunds)\n\n"
        "Give the URL to your client. It opens the sign-in page by itself. To take its access away:\n"
        f"mcpweir revoke --user {USER} --config {stage.config}\n\n"
        "Press Ctrl-C to stop."
    )
