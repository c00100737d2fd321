"""Slow clients, and too many of them."""

import contextlib
import socket
import ssl

import httpx2
import pytest
import uvicorn
import uvloop

from mcpweir import connections, http_protocol
from mcpweir_core.asgi import BodyTooLargeError, DisconnectedError, Response, read_body, read_headers
from tests.support.servers import eventually, serving

GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
LIMIT = 20


async def app(scope, receive, send):
    with contextlib.suppress(DisconnectedError):
        with contextlib.suppress(BodyTooLargeError):
            await read_body(read_headers(scope), receive, 100_000)
        if scope["path"] == "/silent":
            await receive()
        body = b"a" * (20_000_000 if scope["path"] == "/large" else 2)
        if scope["path"] == "/names":
            body = b" ".join(read_headers(scope))
        await Response(200, (), body).send_to(send)


class Server:
    def __init__(self, port, is_tls, open_connections):
        self.port, self.is_tls, self.open = port, is_tls, open_connections
        self.url = f"{'https' if is_tls else 'http'}://127.0.0.1:{port}"
        self.sockets = contextlib.ExitStack()

    def connect(self, sent=b"", source="127.0.0.1"):
        plain = socket.create_connection(("127.0.0.1", self.port), 10, (source, 0))
        if self.is_tls and sent:
            plain = ssl.create_default_context().wrap_socket(plain, server_hostname="127.0.0.1")
        plain.sendall(sent)
        return self.sockets.enter_context(plain)


@pytest.fixture(params=["http", "https"])
def server(request, monkeypatch, authority, tmp_path):
    watched, is_tls = connections.Connections(LIMIT), request.param == "https"
    monkeypatch.setattr(uvicorn, "Config", http_protocol.BoundedConfig)
    monkeypatch.setattr(http_protocol, "Connections", lambda _limit: watched)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    certificate = str(tmp_path / "pem") if is_tls else None
    with serving(app, runner=uvloop.run, lifespan="off", ssl_certfile=certificate) as port:
        server = Server(port, is_tls, watched._watches)
        with server.sockets:
            yield server


def is_closed(connection):
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        return connection.recv(1) == b""
    return True


def test_slow_clients_are_dropped_but_not_those_that_wait_for_us(server, monkeypatch):
    monkeypatch.setattr(connections, "_SWEEP_SECONDS", 0.02)
    post = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"
    waiting, idle = server.connect(GET.replace(b"/", b"/silent", 1)), server.connect(GET)
    assert b"200" in idle.recv(1000)
    refused, blank = server.connect(post % 200_000), server.connect(GET)
    for answered, more in ((refused, b"a" * 200_000), (blank, b"\r\n")):
        assert b"200" in answered.recv(1000)
        answered.sendall(more)  # which stops uvicorn's own timer
    slow = [server.connect(sent) for sent in (b"", GET[:-2], post % 10 + b"a")]
    server.connect(GET.replace(b"/", b"/large", 1))
    assert all(map(is_closed, [refused, blank, *slow]))
    eventually(lambda: len(server.open) == 2)
    assert {each.client for each in server.open} == {waiting.getsockname(), idle.getsockname()}


def test_one_address_cannot_take_every_connection(server):
    other = server.connect(GET[:-2], "127.0.0.2")
    crowd = [server.connect() for _ in range(2 * LIMIT)]
    assert is_closed(crowd[LIMIT])
    other.sendall(b"\r\n")
    assert b"200" in other.recv(1000)
    assert httpx2.get(server.url, verify=ssl.create_default_context(), trust_env=False).text == "aa"


def test_pipelined_requests_do_not_pile_up(server):
    few, answers = server.connect(GET * 3), b""
    while answers.count(b"200 OK") < 3:
        answers += few.recv(1000) or pytest.fail("closed")
    assert b"400" in server.connect(GET * 100).recv(1000)


def test_a_trailer_does_not_pass_for_a_header(server):
    head = b"POST /names HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    answer = server.connect(head + b"1\r\na\r\n0\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n").recv(1000)
    assert answer.endswith(b"\r\n\r\nhost transfer-encoding")
