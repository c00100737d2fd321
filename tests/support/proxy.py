"""A forward proxy that takes every host to be 127.0.0.1, so nothing leaves the machine.

It reads only the first request of a connection.
"""

import base64
import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit

PASSWORD = "pr0xy/secret"
CREDENTIAL = base64.b64encode(f"weir:{PASSWORD}".encode()).decode()


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := self.request.recv(1)):
            head += byte
        first, *lines = head.decode().strip().split("\r\n")
        method, target, version = first.split()
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        self.server.requests.append((method, target, headers["host"]))
        if headers.pop("proxy-authorization", "") != f"Basic {CREDENTIAL}":
            self.request.sendall(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        with socket.create_connection(("127.0.0.1", url.port)) as host, contextlib.suppress(OSError):
            if method == "CONNECT":
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                rest = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
                host.sendall(f"{method} {url.path} {version}\r\n{rest}\r\n".encode())
            other = {host: self.request, self.request: host}
            while (ready := select.select(list(other), [], [])[0]) and (data := ready[0].recv(65536)):
                other[ready[0]].sendall(data)


@contextlib.contextmanager
def forward_proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads, server.requests = True, []
        server.url = f"http://weir:pr0xy%2Fsecret@127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
