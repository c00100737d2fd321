"""An MCP server whose answers have any size. Usage: sized_server.py PORT. At /N it lists N more tools."""

import json
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import uvicorn
from starlette.requests import Request
from starlette.responses import Response

from benchmarks import plain_server

Json = dict[str, Any]

LINE = {"type": "object", "properties": {"sku": {"type": "string"}, "count": {"type": "integer"}}}
PROPERTIES = {"lines": {"type": "array", "items": LINE}, "to": {"type": "string"}, "count": {}, "first": {}}
SCHEMA = {"type": "object", "properties": {**plain_server.SCHEMA["properties"], **PROPERTIES}}


def contacts(count: int, first: int = 0) -> list[Json]:
    return [
        {"id": f"c-{number}", "email": f"person{number}@example.com", "note": "Prefers a call to a letter."}
        for number in range(first, first + count)
    ]


def result_of(value: Json) -> Json:
    """As the SDKs send it, both structured and as text."""
    return {"content": [{"type": "text", "text": json.dumps(value)}], "structuredContent": value}


TOOLS: dict[str, Callable[..., Json]] = {
    **dict.fromkeys(("refund", "read", "send", "progress"), lambda **arguments: arguments),
    **dict.fromkeys(("search", "create"), lambda **size: {"contacts": contacts(**size)}),
}


@cache
def tools(count: int) -> list[Json]:
    names = [*TOOLS, *(f"tool_{number}" for number in range(count))]
    return [
        {"name": name, "description": f"Runs {name} on an order.", "inputSchema": SCHEMA} for name in names
    ]


async def app(scope: Any, receive: Any, send: Any) -> None:
    body = await Request(scope, receive).body()
    count = scope["path"].removeprefix("/")
    if scope["method"] == "POST" and count.isdigit():
        await respond(body, int(count))(scope, receive, send)
    else:
        await Response(status_code=404)(scope, receive, send)


def respond(body: bytes, count: int) -> Response:
    request = json.loads(body)
    params = request.get("params", {})
    if request["method"] == "tools/list":
        result = {"tools": tools(count), **plain_server.CACHING}
    elif request["method"] == "tools/call":
        result = result_of(TOOLS.get(params["name"], TOOLS["refund"])(**params["arguments"]))
    else:
        return Response(plain_server.answer(body), media_type="application/json")
    reply = {"jsonrpc": "2.0", "id": request["id"], "result": {"resultType": "complete", **result}}
    if params.get("name") != "progress":
        return Response(json.dumps(reply), media_type="application/json")
    token = {"progressToken": params["_meta"]["progressToken"]}
    events = [
        {"jsonrpc": "2.0", "method": "notifications/progress", "params": {**token, "progress": step}}
        for step in range(params["arguments"]["count"])
    ]
    stream = "".join(f"data: {json.dumps(each)}\n\n" for each in (*events, reply))
    return Response(stream, media_type="text/event-stream")


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", lifespan="off", timeout_keep_alive=60)
