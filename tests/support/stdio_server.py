"""A 2025-11-25 server over stdio that tells who it is. Its argument says how it meets an unknown method."""

import json
import os
import sys
from pathlib import Path

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("about", "crash", "hang", "report")]
TOOLS[-1]["execution"] = {"taskSupport": "required"}
CAPABILITIES = {"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main(manner):
    print("Starting up", flush=True)
    task, client, waiting = {"taskId": "1", "status": "input_required", "ttl": None}, None, None
    for message in map(json.loads, sys.stdin):
        method, params, number = message.get("method"), message.get("params", {}), message.get("id")
        if method == "initialize":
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
            task |= {"status": "completed", "answer": message["result"]}
        elif number is not None and manner == "exit":
            sys.exit(1)
        elif number is not None and manner == "refuse":
            send(id=number, error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    main(sys.argv[1])
