"""A 2025-11-25 server over stdio that tells who it is. Its argument says how it meets an unknown method."""

import json
import os
import sys
import time
from pathlib import Path

TOOLS = [
    {"name": name, "inputSchema": {"type": "object"}}
    for name in ("about", "crash", "hang", "sleep", "report")
]
TOOLS[-1]["execution"] = {"taskSupport": "required"}
CAPABILITIES = {"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main(manner):
    print("Starting up", flush=True)
    task, client, waiting = {"taskId": "1", "status": "input_required", "ttl": None}, None, None
    for message in map(json.loads, sys.stdin):
        method, params, number = message.get("method"), message.get("params", {}), message.get("id")
        if manner == "modern" and method in ("initialize", "server/discover"):
            if method != "initialize":
                send(id=number, result={"supportedVersions": ["2026-07-28"], "capabilities": {}})
        elif method == "initialize":
            client = params["capabilities"]
            send(
                id=number,
                result={"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES, "serverInfo": {}},
            )
        elif method == "tools/list":
            send(id=number, result={"tools": TOOLS})
        elif params.get("name") == "about":
            about = {
                "pid": os.getpid(),
                "environment": dict(os.environ),
                "client": client,
                "folder": str(Path.cwd()),
            }
            send(id=number, result={"content": [], "structuredContent": about})
        elif params.get("name") == "sleep":
            time.sleep(params["arguments"]["seconds"])
        elif params.get("name") == "crash":
            sys.exit("secret last words")
        elif params.get("name") == "hang":
            send(
                method="notifications/progress",
                params={"progressToken": params["_meta"]["progressToken"], "progress": 1},
            )
        elif "task" in params or method == "tasks/get":
            send(id=number, result=task if method == "tasks/get" else {"task": task})
        elif method == "tasks/result" and "answer" in task:
            send(id=number, result={"content": [], "structuredContent": task["answer"]})
        elif method == "tasks/result":
            waiting = number
            send(id="q", method="elicitation/create", params={"message": "Which?", "requestedSchema": {}})
        elif number == "q" and waiting:
            task |= {"status": "completed", "answer": message.get("result") or message["error"]}
            send(id=waiting, result={"content": [], "structuredContent": task["answer"]})
        elif number is not None and manner == "exit":
            sys.exit(1)
        elif manner == "refuse":  # also notifications, as hand-made servers do
            send(id=number, error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    main(sys.argv[1])
