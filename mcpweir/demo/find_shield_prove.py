"""The demo's loop: find the shop's faults, shield them, and prove that they are closed."""

import asyncio
import json
import time
from typing import Any

import httpx2

from mcpweir.demo.client import connect
from mcpweir.demo.stage import Stage
from mcpweir.demo.transcript import Transcript, expect

_SHOPS_FAULTS = {"state-poisoned", "handle-cross-user"}
_CAMPAIGN = ("fuzz", "shop", "--yes", "--max-sequences=0")
_RELOAD_SECONDS = 10


class FindShieldProve:
    def __init__(self, stage: Stage, transcript: Transcript) -> None:
        self._stage = stage
        self._out = transcript
        self._drafted = stage.config.with_name("shields.yaml")
        self._reached = 0
        self._found: list[str] = []

    def audit(self) -> None:
        self._out.command(("audit",))
        report = json.loads(self._stage.command("audit", "--format=json", "--fail-on=critical"))
        self._show(report)

    def find(self) -> None:
        command = (*_CAMPAIGN, "--seed=1", "--server-name=shop")
        self._out.command((*command, f"--emit-policy={self._drafted.name}"))
        output = self._stage.command(*command, f"--emit-policy={self._drafted}", "--format=json", exit_code=1)
        first_of_each = self._show(report := json.loads(output))
        expect(first_of_each.keys() >= _SHOPS_FAULTS, "the fuzzer finds the shop's faults")
        self._reached, self._found = report["summary"]["tools_reached"], list(first_of_each)
        self._out.say("\nThe shortest way to poison it:")
        for number, step in enumerate(first_of_each["state-poisoned"]["reproduction"], 1):
            shown = ", ".join(
                f"{name}={value!r}" for name, value in step["arguments"].items() if "_id" not in name
            )
            self._out.say(
                f"{number}. {step['identity']}: {step['tool']}({shown}){' fails' * step['failed']}", "dim"
            )
        self._out.say(_summary(report))

    def shield(self) -> None:
        _, heading, rest = self._drafted.read_text().partition("\nshields:\n")
        lines = [line for line in (heading + rest).splitlines() if line and not line.lstrip().startswith("#")]
        self._out.say("\n".join(lines), "dim")
        with self._stage.policy.open("a") as policy:
            policy.write("\n".join(lines) + "\n")
        asyncio.run(self._clear_orders())
        deadline = time.monotonic() + _RELOAD_SECONDS
        while "policy.reloaded" not in self._stage.command("log", "show", "--event=policy.reloaded"):
            expect(time.monotonic() < deadline, "the gateway takes up the new policy")
            time.sleep(0.1)

    def prove(self) -> None:
        command = (*_CAMPAIGN, "--seed=2", *(f"--check={each}" for each in self._found))
        self._out.command(command)
        report = json.loads(self._stage.command(*command, "--format=json"))
        summary = report["summary"]
        expect(not report["findings"], "the second campaign is clean")
        expect(summary["tools_reached"] >= self._reached, "it reaches as many tools as the first")
        self._out.outcome(
            f"{summary['tools_reached']} tools reached, as before", _summary(report), allowed=True
        )

    async def _clear_orders(self) -> None:
        """A shield keeps new poison out, and does not remove what is stored."""
        async with connect(self._stage.shop_upstream, httpx2.Auth()) as client:
            wiped = await client.call_tool("wipe_orders", {})
        self._out.say(
            f"\nThe operator clears the campaign's orders, at the shop itself: {wiped.structured_content}"
        )

    def _show(self, report: dict[str, Any]) -> dict[str, Any]:
        first_of_each: dict[str, Any] = {}
        for finding in report["findings"]:
            if first_of_each.setdefault(finding["check"], finding) is finding:
                self._out.finding(finding["severity"], finding["check"], finding["message"])
        return first_of_each


def _summary(report: dict[str, Any]) -> str:
    summary = report["summary"]
    return f"{len(report['findings'])} findings, from {summary['calls']:,} calls in {summary['seconds']} s."
