"""A client of either era that sends whatever a test gives it."""

import contextlib
import itertools
import json

from mcpweir.demo.browser import Browser
from tests.support.deployment import present
from tests.support.mcp_requests import META, mcp_request

ERAS = ("modern", "legacy")
FORM = {"elicitation": {"form": {}}}
LINK = {"elicitation": {"url": {}}}
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


def messages_of(response):
    if response.headers.get("content-type") != "text/event-stream":
        yield json.loads(response.read())
        return
    pending = b""
    for chunk in response.iter_bytes():
        *events, pending = (pending + chunk).split(b"\n\n")
        for event in events:
            if event.startswith(b"event: message\ndata: "):
                yield json.loads(event.removeprefix(b"event: message\ndata: "))


def text_of(result):
    return result["content"][0]["text"]


class RawClient:
    def __init__(self, url, token, era="modern", capabilities=None, version="2025-11-25"):
        self.url, self.token, self.era, self.version = url, token, era, version
        self.capabilities = capabilities or {}
        self.session = None
        self._numbers = itertools.count(1)
        self._http = Browser()
        if era == "legacy":
            info = {"name": "raw", "version": "1"}
            body = self.body(
                "initialize", protocolVersion=version, capabilities=self.capabilities, clientInfo=info
            )
            response = self.post(body)
            self.greeting, self.session = response.json()["result"], response.headers["mcp-session-id"]
            assert self.post({"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202

    def body(self, method, **params):
        meta = (
            META | {"io.modelcontextprotocol/clientCapabilities": self.capabilities}
            if self.era == "modern"
            else {}
        )
        meta |= params.pop("_meta", {})
        params |= {"_meta": meta} if meta else {}
        return {"jsonrpc": "2.0", "id": next(self._numbers), "method": method, "params": params}

    def options(self, body, headers=None, content=None):
        if self.era == "modern":
            return mcp_request(self.token, body, headers, content)
        usual = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        usual |= {"Mcp-Session-Id": self.session, "MCP-Protocol-Version": self.session and self.version}
        return {"headers": present(usual | (headers or {})), "content": content or json.dumps(body)}

    def post(self, body, headers=None, content=None):
        return self._http.post(self.url, **self.options(body, headers, content))

    @contextlib.contextmanager
    def stream(self, body):
        with self._http.stream("POST", self.url, **self.options(body)) as response:
            yield messages_of(response)

    def verb(self, method):
        return self._http.stream(method, self.url, headers=self.options(self.body("ping"))["headers"])

    def request(self, method, answer=None, **params):
        """The final message. `answer` gives the result for each question, in whichever way the era asks."""
        retry = {}
        while True:
            with self.stream(self.body(method, **params, **retry)) as messages:
                for message in messages:
                    if "method" in message and "id" in message:
                        self.post({"jsonrpc": "2.0", "id": message["id"], "result": answer(message)})
            asked = message.get("result", {})
            if asked.get("resultType") != "input_required" or answer is None:
                return message
            answers = {key: answer(question) for key, question in asked.get("inputRequests", {}).items()}
            retry = present({"requestState": asked.get("requestState"), "inputResponses": answers or None})

    def call(self, name, answer=None, /, **arguments):
        """The result, or else the error."""
        message = self.request("tools/call", answer, name=name, arguments=arguments)
        return message.get("result") or message["error"]

    def tool_names(self, **params):
        return [tool["name"] for tool in self.request("tools/list", **params)["result"]["tools"]]
