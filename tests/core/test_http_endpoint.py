import asyncio
import contextlib

import pytest

from mcpweir_core.client.connection import ServerError
from mcpweir_core.client.http_endpoint import HttpEndpoint

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


async def take(_head, data):
    return data or None


def exchange(*answers):
    """Each answer is sent in its pieces, where None hangs up. Gives the outcomes and the connections used."""
    script, connections = list(answers), []

    async def serve(reader, writer):
        connections.append(writer)
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError), contextlib.closing(writer):
            while await reader.readuntil(b"\r\n\r\n"):
                for piece in script.pop(0):
                    if piece is None:
                        return
                    writer.write(piece)
                    await asyncio.sleep(0.005)

    async def run():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            endpoint, outcomes = (
                HttpEndpoint(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", {}, 5),
                [],
            )
            for _ in answers:
                try:
                    outcomes.append(await endpoint.send("POST", b"", {}, take))
                except ServerError as error:
                    outcomes.append(str(error))
                await asyncio.sleep(0.05)
            endpoint.close()
            return outcomes

    return asyncio.run(run()), len(connections)


@pytest.mark.parametrize(
    ("pieces", "outcome", "connections"),
    [
        ([OK], b"ok", 1),
        ([OK[:10], OK[10:-1], OK[-1:]], b"ok", 1),
        ([b"HTTP/1.1 103 Early Hints\r\nContent-Type: text/event-stream\r\n\r\n", OK], b"ok", 1),
        ([STREAM, b"a\r\ndata: ok\n\n\r\n", b"0\r\n\r\n"], b"ok", 1),
        ([b"HTTP/1.0 200 OK\r\n\r\no", b"k", None], b"ok", 2),
        ([OK.replace(b"OK\r\n", b"OK\r\nConnection: close\r\n")], b"ok", 2),
        ([OK, None], b"ok", 2),
        ([OK + OK.replace(b"ok", b"no")], b"ok", 2),  # a second answer must not reach the next caller
        ([OK, OK.replace(b"ok", b"no")], b"ok", 2),
        ([OK[:-1], None], "hung up before it had answered", 2),
        ([None], "hung up before it had answered", 2),
        ([b"SSH-2.0\r\n"], "did not answer in HTTP", 2),
        ([b"HTTP/1.1 200 OK\r\n", b"X: " + b"x" * 70_000], "sent headers that exceed the limit of 64 KiB", 2),
    ],
)
def test_connection_is_used_again_only_when_it_is_clean(pieces, outcome, connections):
    assert exchange(pieces, [OK]) == ([outcome, b"ok"], connections)


def test_https_needs_a_trusted_certificate(host, monkeypatch):
    async def get():
        with contextlib.closing(HttpEndpoint(url, {}, 5)) as endpoint:
            return await endpoint.send("GET", b"", {}, take)

    host.publish(url := host.new_url(), b"x" * 3_000_000)
    assert asyncio.run(get()) == b"x" * 3_000_000
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(ServerError, match="cannot be reached"):
        asyncio.run(get())
