"""An MCP server that checks nothing, records what it gets, and answers as a test tells it to."""

import asyncio
import contextlib
import json
import secrets
import threading

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from tests.support.servers import serving

CAPABILITIES = {"tools": {}, "prompts": {}, "resources": {"subscribe": True}}


def result(status=200, /, **fields):
    return lambda request: JSONResponse({"jsonrpc": "2.0", "id": request["id"], "result": fields}, status)


class Events:
    """An answer as a stream. It waits at a threading.Event, and gives a response the request's id."""

    def __init__(self, *script):
        self.script = script
        self.closed = threading.Event()

    def __call__(self, request):
        return StreamingResponse(self.play(request), media_type="text/event-stream")

    async def play(self, request):
        try:
            for step in self.script:
                if isinstance(step, threading.Event):
                    while not step.is_set():  # noqa: ASYNC110
                        await asyncio.sleep(0.01)
                else:
                    message = {
                        "jsonrpc": "2.0",
                        **({} if "method" in step else {"id": request["id"]}),
                        **step,
                    }
                    yield f"data: {json.dumps(message, ensure_ascii=False)}\r\n\r\n"
        finally:
            self.closed.set()


class RecordingUpstream:
    """What the gateway asks for itself, the handshake and its own lists, is not among what is `received`."""

    def __init__(self, tools, era):
        self.tools = [{"name": name, "inputSchema": schema} for name, schema in tools.items()]
        self.prompts = []
        self.instructions = "Be careful."
        self.capabilities = CAPABILITIES
        self.era = era
        self.url = None
        self.sessions = set()
        self.reset()

    def reset(self):
        self.received = []
        self.notified = []  # also the responses to its own requests
        self.answer = None

    @property
    def calls(self):
        return [each["message"]["params"] for each in self.received]

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        await self._respond(request, await request.body())(scope, receive, send)

    def _respond(self, request, body):
        session = request.headers.get("mcp-session-id")
        if request.method != "POST":
            self.sessions -= {session} if request.method == "DELETE" else set()
            return Response(status_code=405)
        message = json.loads(body)
        method = message.get("method")
        if (
            self.era == "legacy"
            and method == "initialize"
            and True not in message["params"]["capabilities"].values()
        ):
            greeting = {"capabilities": self.capabilities, "serverInfo": {"name": "recorder", "version": "1"}}
            response = result(protocolVersion="2025-11-25", instructions=self.instructions, **greeting)(
                message
            )
            self.sessions.add(session := secrets.token_hex())
            response.headers["Mcp-Session-Id"] = session
            return response
        if method == "initialize" or (self.era == "legacy" and session not in self.sessions):
            return Response(status_code=404 if session else 400)
        if method == "ping":
            return result()(message)
        if not (method and "id" in message):
            self.notified.append(message)
            return Response(status_code=202)
        listed = {"tools/list": {"tools": self.tools}, "prompts/list": {"prompts": self.prompts}}
        listed["server/discover"] = {
            "supportedVersions": ["2026-07-28"],
            "capabilities": self.capabilities,
            "instructions": self.instructions,
        }
        usual = result(resultType="complete", **listed.get(method, {"content": []}))
        # A session hides whose request it is, so there a client's list is marked by a cursor.
        is_own = message["id"] == "mcpweir" if self.era == "modern" else "cursor" not in message["params"]
        if method in listed and (is_own or message["id"] == 0):
            return usual(message)
        self.received.append({"message": message, "body": body, "headers": request.headers})
        return (self.answer or usual)(message)


@contextlib.contextmanager
def recording(tools, era="modern"):
    recorder = RecordingUpstream(tools, era)
    with serving(recorder, lifespan="off") as port:
        recorder.url = f"http://127.0.0.1:{port}/mcp"
        yield recorder
