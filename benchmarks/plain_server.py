"""The least that an MCP server can do, so that a benchmark measures what stands in front of it.

Usage: plain_server.py PORT, or with no port, over stdio.
"""

import json
import sys
from typing import Any

import uvicorn

SCHEMA = {
    "type": "object",
    "properties": {"order": {"type": "string"}, "amount": {"type": "number"}},
    "required": ["order", "amount"],
}
TOOLS = [
    {"name": name, "inputSchema": SCHEMA} for name in ("refund", *(f"tool_{number}" for number in range(19)))
]
CACHING = {"ttlMs": 60_000, "cacheScope": "public"}
RESULTS: dict[str, dict[str, Any]] = {
    "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **CACHING},
    "tools/list": {"tools": TOOLS, **CACHING},
}


def answer(body: bytes) -> bytes:
    request = json.loads(body)
    outcome: dict[str, Any] = {"error": {"code": -32601, "message": "Method not found"}}
    if request["method"] == "tools/call":
        text = f"refunded {request['params']['arguments']['order']}"
        outcome = {"result": {"resultType": "complete", "content": [{"type": "text", "text": text}]}}
    elif request["method"] in RESULTS:
        outcome = {"result": {"resultType": "complete", **RESULTS[request["method"]]}}
    return json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **outcome}).encode()


async def app(_scope: Any, receive: Any, send: Any) -> None:
    body = b""
    while (message := await receive()).get("more_body"):
        body += message["body"]
    content = answer(body + message["body"])
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(content))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": content})


if __name__ == "__main__":
    if len(sys.argv) > 1:
        uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", lifespan="off", timeout_keep_alive=60)
    for line in sys.stdin.buffer if len(sys.argv) == 1 else ():
        sys.stdout.buffer.write(answer(line) + b"\n")
        sys.stdout.buffer.flush()
