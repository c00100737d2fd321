"""Servers that run in a thread of the test, on loopback."""

import asyncio
import contextlib
import json
import socket
import threading
import time

import uvicorn
from starlette.responses import Response


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


@contextlib.contextmanager
def serving(app, port=0, before_stop=None, runner=asyncio.run, **options):
    """Gives the port."""
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    defaults = {
        "log_config": None,
        "interface": "asgi3",
        "proxy_headers": False,
        "timeout_graceful_shutdown": 1,
    }
    server = uvicorn.Server(uvicorn.Config(app, access_log=False, **defaults | options))
    loops = []

    async def run():
        loops.append(asyncio.get_running_loop())
        await server.serve([listener])

    thread = threading.Thread(target=runner, args=(run(),), daemon=True)
    thread.start()
    eventually(lambda: server.started or not thread.is_alive())
    assert server.started
    try:
        yield listener.getsockname()[1]
    finally:
        if before_stop:
            loops[0].call_soon_threadsafe(before_stop)
        server.should_exit = True
        thread.join()
        listener.close()


class DocumentHost:
    """Serves what a test publishes, and counts the requests for each path."""

    def __init__(self):
        self.origin = None
        self._answers = {}
        self._requests = []

    def publish(self, url, body, status=200, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self._answers[url] = Response(content, status, headers, "application/json")

    def new_url(self):
        url = f"{self.origin}/documents/{len(self._answers)}.json"
        self.publish(url, {}, 404)
        return url

    def client_document(self, url=None, cache_control="max-age=300", **members):
        url = url or self.new_url()
        document = {"client_id": url, "client_name": "Editor", "redirect_uris": ["http://127.0.0.1/callback"]}
        self.publish(url, document | members, cache_control=cache_control)
        return url

    def requests_for(self, url):
        return self._requests.count(url)

    async def __call__(self, scope, receive, send):
        self._requests.append(self.origin + scope["path"])
        await self._answers.get(self._requests[-1], Response(status_code=404))(scope, receive, send)
