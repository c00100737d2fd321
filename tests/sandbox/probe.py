"""A stdio server that reads, writes and connects where it is told to. It needs only the standard library."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path


def read(path):
    return Path(path).read_text()


def write(path):
    return Path(path).write_text("written")


def entries(path):
    return sorted(each.name for each in Path(path).iterdir())


def connect(address):
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as connection:
        connection.connect(address if isinstance(address, str) else ("127.0.0.1", address))
    return "connected"


def opened(numbers):
    paths = (Path(f"/proc/self/fd/{each}") for each in numbers)
    return {str(each.readlink()) for each in paths if each.is_symlink()}


def about():
    status = dict(
        line.split(":\t", 1) for line in Path("/proc/self/status").read_text().splitlines() if ":\t" in line
    )
    return {
        "environment": dict(os.environ),
        "capabilities": [int(status[each], 16) for each in ("CapEff", "CapPrm", "CapBnd")],
        "processes": len([each for each in entries("/proc") if each.isdigit()]),
        "namespaces": [str(Path("/proc/self/ns", each).readlink()) for each in ("pid", "ipc", "net")],
        "session": os.getsid(0),
        "inherited": sorted(opened(range(3, 256)) - opened(range(3))),
    }


def linger(mark):
    """Leaves a process in a session of its own, and from now on outlasts the end of its input."""
    subprocess.Popen(
        [sys.executable, "-S", "-c", "import time; time.sleep(60)", mark], start_new_session=True
    )
    signal.signal(
        signal.SIGTERM, lambda *_: (time.sleep(0.2), write(f"{os.environ['HOME']}/bye"), os._exit(0))
    )
    LINGERS.append(60)


LINGERS = []
TOOLS = {each.__name__: each for each in (read, write, entries, connect, about, linger)}


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {}}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    try:
        value = TOOLS[params["name"]](**params["arguments"])
    except OSError as error:
        value = type(error).__name__ if error.errno != 30 else "read-only"
    return {"content": [], "structuredContent": {"value": value}}


def main():
    for message in map(json.loads, sys.stdin):
        if message["method"] in ("initialize", "tools/list", "tools/call"):
            reply = {"result": answer(message["method"], message.get("params"))}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
    time.sleep(sum(LINGERS))


if __name__ == "__main__":
    main()
