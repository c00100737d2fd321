"""The CPU time of one job, through HTTP, the command line or the Python API. Each checks its answer."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx2

from benchmarks import gateway, load
from benchmarks.deployment import Deployment
from mcpweir.demo.processes import python_module

Json = dict[str, Any]


class Job(NamedTuple):
    name: str
    way: str
    rounds: int
    clock: Callable[[], float]
    run: Callable[[], Any]
    is_right: Callable[[Any], bool]

    def seconds(self) -> float:
        started = self.clock()
        answer = self.run()
        spent = self.clock() - started
        with contextlib.suppress(TypeError, LookupError):
            if self.is_right(answer):
                return spent
        raise RuntimeError(f"{self.name}: a wrong answer: {answer!r:.1000}")


class Client:
    def __init__(self, weir: Deployment, server: str, *, is_legacy: bool = False) -> None:
        self._pid, self._is_legacy = weir.pid, is_legacy
        self._url = f"{weir.issuer}/mcp/{server}"
        headers = gateway.COMMON | gateway.credentials(weir, server, is_legacy=is_legacy)
        self._http = httpx2.Client(headers=headers, trust_env=False, timeout=60)

    def messages(self, method: str, **params: Any) -> list[Json]:
        meta, headers = {"progressToken": 1}, {}
        if not self._is_legacy:
            meta |= gateway.META
            headers = gateway.MODERN | {"Mcp-Method": method, "Mcp-Name": params.get("name", "")}
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
        lines = self._http.post(self._url, json=request, headers=headers).content.splitlines()
        return [json.loads(line.removeprefix(b"data: ")) for line in lines if b"{" in line]

    def call(self, tool: str, **arguments: Any) -> Any:
        """The structured result, or else the text."""
        result = self.messages("tools/call", name=tool, arguments=arguments)[-1]["result"]
        return result.get("structuredContent") or result["content"][0]["text"]

    def job(self, name: str, run: Callable[[], Any], is_right: Callable[[Any], bool]) -> Job:
        """Only the gateway's own time counts."""
        return Job(name, "HTTP", 7, lambda: load.cpu_seconds(self._pid), run, is_right)

    def echo_job(self, name: str, tool: str, **arguments: Any) -> Job:
        return self.job(name, lambda: self.call(tool, **arguments), equal_to(arguments))


def equal_to(expected: object) -> Callable[[Any], bool]:
    return lambda answer: bool(answer == expected)


def command_job(name: str, words: list[str], is_right: Callable[[str], bool], exit_code: int = 0) -> Job:
    """With Python's start, and with any process that the command starts."""

    def run() -> str:
        done = subprocess.run(python_module("mcpweir", *words), capture_output=True, text=True, check=False)
        if done.returncode != exit_code:
            raise RuntimeError(f"{name}: exit code {done.returncode}: {done.stderr}{done.stdout[:1000]}")
        return done.stdout

    return Job(name, "Command", 1, lambda: sum(os.times()[2:4]), run, is_right)


def python_job(name: str, run: Callable[[], Any], is_right: Callable[[Any], bool]) -> Job:
    return Job(name, "Python", 3, time.process_time, run, is_right)
