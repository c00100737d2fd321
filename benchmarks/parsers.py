"""Fuzz our own parsers with atheris. Each must give a sound result or its own refusal, within five seconds.

Usage: python -m benchmarks.parsers GROUP [SECONDS | FILE_OF_A_CRASH]
"""

import asyncio
import contextlib
import json
import posixpath
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import Mock

import atheris
import jwt
from authlib.oauth2.base import OAuth2Error
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic_core import Url

with atheris.instrument_imports(
    include=[f"mcpweir_{part}" for part in ("core", "authz", "gateway", "policies")]
):
    from mcpweir.config import Config
    from mcpweir_authz.forms import Form
    from mcpweir_core import strict_json, urls
    from mcpweir_core.asgi import BodyTooLargeError
    from mcpweir_core.client.connection import ServerError, parse_message
    from mcpweir_core.client.http_pool import HttpConnection, HttpPool
    from mcpweir_core.encoding import b64url
    from mcpweir_core.errors import OperatorError
    from mcpweir_core.tokens import dpop
    from mcpweir_core.wire import messages, mirrored_headers, sse, trace_context
    from mcpweir_gateway import inbound
    from mcpweir_policies import uri_readings
    from mcpweir_policies.engine import Policy
    from mcpweir_policies.functions import addresses, paths

ROOT = Path(__file__).parents[1]
SCRATCH = tempfile.TemporaryDirectory()
KEY = ec.generate_private_key(ec.SECP256R1())
SIGNER = jwt.get_algorithm_by_name("ES256")
TOKEN_URL = "https://auth.example.com/token"
PARENT = b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
CALL = json.dumps(messages.new_request("tools/call", {}, name="a", arguments={"b": [1.5]}).message).encode()


def text_of(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def url(data: bytes) -> None:
    """A browser must see the host and the port that we see."""
    try:
        ours = urls.parse_http_url(text_of(data))
    except ValueError:
        return
    assert urls.parse_http_url(ours.origin).origin == ours.origin
    with contextlib.suppress(ValueError):  # a URL that browsers refuse leads nowhere
        theirs = Url(text_of(data))
        host = str(theirs.host).strip("[]")
        assert (urls.ip_literal(host) or host, theirs.port) == (
            urls.ip_literal(ours.host) or ours.host,
            ours.port,
        )


def form(data: bytes) -> None:
    with contextlib.suppress(OAuth2Error):
        assert b"\0" not in "".join(Form(data).data.values()).encode()


def request(data: bytes) -> None:
    headers = {b"mcp-protocol-version": b"2026-07-28", b"mcp-method": b"tools/call", b"mcp-name": b"a"}
    with contextlib.suppress(messages.RpcError):
        message = messages.parse_object(data)
        assert json.loads(data) == message == strict_json.loads(strict_json.dumps(message))
        trace_context.settle(message, {b"traceparent": PARENT})
        inbound.is_legacy({}, message)
        inbound.check_envelope(messages.as_request(message), headers)


def mirrored(data: bytes) -> None:
    for value in (5, 0.25, True, "a"):
        mirrored_headers.matches(data, value)
    with contextlib.suppress(ValueError):
        value = strict_json.loads(data)
        if isinstance(value, str | int | float):
            header = mirrored_headers.encode(value)
            assert header.isprintable()
            assert mirrored_headers.matches(header.encode("ascii"), value)


def trace(data: bytes) -> None:
    message = {"method": "ping", "params": {}}
    trace_context.settle(message, dict(zip(trace_context.HEADERS, data.split(b"|"), strict=False)))
    assert all(
        text.isascii() and text.isprintable()
        for text in trace_context.headers_for(message["params"]).values()
    )


def proof(data: bytes) -> None:
    """Signed anew, or no change would get past the signature."""
    signed = ".".join(map(b64url, data.partition(b"|")[::2]))
    for text in (data.decode("latin-1"), f"{signed}.{b64url(SIGNER.sign(signed.encode(), KEY))}"):
        with contextlib.suppress(dpop.InvalidProofError):
            dpop.check(text, "POST", [TOKEN_URL])


def events(data: bytes) -> None:
    """How a stream is cut into chunks must not matter."""

    def read(size: int) -> list[bytes]:
        parser = sse.Parser(10_000)
        return [
            event for start in range(0, len(data), size) for event in parser.feed(data[start : start + size])
        ]

    with contextlib.suppress(BodyTooLargeError):
        found = read(10_000)
        assert found == read(1) == read(7)
        for message in filter(None, map(parse_message, found)):
            assert len(list(sse.Parser(10**6).feed(sse.frame(messages.encode(message))))) == 1


def response(data: bytes) -> None:
    """Once the server has hung up, the reader must end."""

    async def read() -> None:
        connection = HttpConnection(HttpPool("http://127.0.0.1/", {}))
        connection.connection_made(TRANSPORT)
        for piece in data.split(b"|"):
            LOOP.call_soon(lambda piece=piece: connection.is_usable and connection.data_received(piece))
        LOOP.call_soon(connection.connection_lost, None)
        with contextlib.suppress(ServerError):
            await connection.begin(b"", None)
            while await connection.read():
                pass

    TRANSPORT.reset_mock()
    LOOP.run_until_complete(read())
    assert not FAULTS_IN_CALLBACKS


def file(load: Callable[[Path], object]) -> Callable[[bytes], None]:
    def read(data: bytes) -> None:
        if b"file:" not in data:  # which would have the config read a file of this machine
            (path := Path(SCRATCH.name, "file.yaml")).write_bytes(data)
            with contextlib.suppress(OperatorError):
                load(path)

    return read


def uri(data: bytes) -> None:
    text = data.decode(errors="replace")
    found = uri_readings.readings(text)
    assert text in found
    uri_readings.aliases(found)


def path(data: bytes) -> None:
    text = text_of(data)
    with contextlib.suppress(ValueError):
        if paths.in_folder(text, "/srv/data"):
            assert (
                posixpath.commonpath([posixpath.normpath("/" + text.lstrip("/")), "/srv/data"]) == "/srv/data"
            )
    with contextlib.suppress(ValueError):
        paths.in_folder(text, "C:/data")


def address(data: bytes) -> None:
    text = text_of(data)
    addresses.links_in(text)
    for function in (addresses.url_host, addresses.email_domain):
        try:
            host = function(text)
        except ValueError:
            continue
        assert addresses.in_domain(host, host)


def proof_seed() -> bytes:
    header = {"typ": "dpop+jwt", "alg": "ES256", "jwk": SIGNER.to_jwk(KEY.public_key(), as_dict=True)}
    claims = {"jti": "a", "htm": "POST", "htu": TOKEN_URL, "iat": int(time.time()), "exp": 1e10, "nbf": 1}
    return f"{json.dumps(header)}|{json.dumps(claims)}".encode()


def examples(first_key: bytes) -> list[bytes]:
    pages = b"".join(page.read_bytes() for page in (ROOT / "docs").glob("*.md"))
    return [block for block in re.findall(rb"(?s)```yaml\n(.*?)```", pages) if first_key in block]


LOOP, TRANSPORT, FAULTS_IN_CALLBACKS = asyncio.new_event_loop(), Mock(), []
LOOP.set_exception_handler(lambda _, fault: FAULTS_IN_CALLBACKS.append(fault))
CHUNKED = (
    b"HTTP/1.1 100 Go\r\n\r\n|HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n|2\r\n{}\r\n|0\r\n\r\n"
)
GROUPS: dict[str, dict[Callable[[bytes], None], list[bytes]]] = {
    "requests": {
        url: [b"https://a.example:8443/b?c=d", b"http://[::1]:80/", b"http://127.0.0.1/"],
        form: [b"grant_type=a&resource=b&resource=%C3%A9+c"],
        request: [CALL],
        mirrored: [b"=?base64?YQ==?=", b'" \\u00e9"', b"1.5e-7"],
        trace: [PARENT + b"|a=b, c@d=e"],
        proof: [proof_seed()],
    },
    "answers": {
        events: [b'id: 1\r\nretry: 5\revent: message\ndata: {"id":1,\ndata: "result":{}}\n\n:\n\n'],
        response: [CHUNKED, b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{|}", b"HTTP/1.0 200 OK\r\n\r\n{}"],
    },
    "files": {
        file(Config.load): examples(b"servers:"),
        file(Policy.load): examples(b"version:"),
    },
    "functions": {
        uri: [b"file://localhost/a/../b%2fc?d#e", b"https://a@b.example:443/c\\d"],
        path: [b"/srv/data/a/../%2e%2e/b. ", b"C:\\data\\PROGRA~1"],
        address: [b"https://u@a.example:80/b", b"a.b@c.example", b"[a](http://[::1]/b) &#46; <a href='x:y'>"],
    },
}


def main(group: str, seconds_or_file: str = "150") -> None:
    """The first byte of an input picks the parser."""
    parsers, corpus = list(GROUPS[group]), Path(SCRATCH.name, "corpus")
    corpus.mkdir()
    for number, seeds in enumerate(GROUPS[group].values()):
        for index, seed in enumerate(seeds):
            (corpus / f"{number}-{index}").write_bytes(bytes([number]) + seed)
    inputs = (
        [f"-max_total_time={seconds_or_file}", str(corpus)]
        if seconds_or_file.isdigit()
        else [seconds_or_file]
    )
    options = [
        "-timeout=5",
        "-max_len=4096",
        "-print_final_stats=1",
        f"-artifact_prefix={tempfile.gettempdir()}/",
    ]
    atheris.Setup(
        [sys.argv[0], *options, *inputs], lambda data: data and parsers[data[0] % len(parsers)](data[1:])
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
