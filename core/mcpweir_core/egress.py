"""How this process reaches other hosts: through which proxy, and trusting which authorities."""

import asyncio
import base64
import functools
import ipaddress
import os
import re
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self, TypeVar
from urllib.parse import unquote, urlsplit

from yarl import URL

from mcpweir_core.urls import HttpUrl, ip_literal

P = TypeVar("P", bound=asyncio.BaseProtocol)


class EgressError(OSError):
    """The fault is the proxy's or our own, so it says nothing of the host. Never holds a credential."""


class KeyPair(NamedTuple):
    certificate: Path
    key: Path

    def load_into(self, context: ssl.SSLContext) -> None:
        try:
            for path in self:
                path.open("rb").close()  # OpenSSL would not say which one
            context.load_cert_chain(self.certificate, self.key, password="")  # nosec B106
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise EgressError(f"{self.key} is not the key of {self.certificate}") from None
            raise EgressError(
                f"{self.certificate} must hold a certificate in PEM, and {self.key} its key with no password"
            ) from None
        except OSError as error:
            raise EgressError(f"{error.filename} cannot be read: {error.strerror}") from None


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    headers: Mapping[str, str] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raise ValueError, which never quotes the text."""
        try:
            parts = urlsplit(text if "://" in text else f"http://{text}")
            host, port = parts.hostname, parts.port or 80
        except ValueError:
            host = None
        if not host or parts.scheme != "http" or parts.path.strip("/") or parts.query or parts.fragment:
            raise ValueError("must be http://host:port, or http://user:password@host:port percent-encoded")
        if parts.username is None:
            return cls(host, port, {})
        credential = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
        return cls(host, port, {"Proxy-Authorization": f"Basic {base64.b64encode(credential).decode()}"})

    async def tunnel(self, host: str, port: int) -> socket.socket:
        """RFC 9110 section 9.3.6."""
        target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        lines = "".join(f"{name}: {value}\r\n" for name, value in {"Host": target, **self.headers}.items())
        try:
            reader, writer = await asyncio.open_connection(self.host, self.port)
        except OSError as error:
            raise EgressError(f"the proxy {self.host}:{self.port} cannot be reached: {error}") from None
        try:
            writer.write(f"CONNECT {target} HTTP/1.1\r\n{lines}\r\n".encode())
            answer = re.match(rb"HTTP/1\.[01] ([0-9]{3})", await reader.readuntil(b"\r\n\r\n"))
            if not (answer and answer[1].startswith(b"2")):
                raise EgressError(f"the proxy answered {answer[1].decode() if answer else 'nonsense'}")
            # In TLS the client speaks first, so the reader holds nothing of the host's.
            tunnel: socket.socket = writer.get_extra_info("socket").dup()
            return tunnel
        except (EOFError, ConnectionError, asyncio.LimitOverrunError):
            raise EgressError("the proxy gave no answer") from None
        finally:
            writer.transport.abort()


@dataclass(frozen=True)
class Egress:
    """What is left out comes from the environment."""

    proxy: Proxy | None = None
    no_proxy: Sequence[str] | None = None
    proxy_checks_addresses: bool = False
    authorities: tuple[Path, ...] = ()
    client_certificates: Mapping[str, KeyPair] = field(default_factory=dict)

    def proxy_for(self, url: HttpUrl) -> Proxy | None:
        named = _variable(f"{url.scheme}_proxy")
        if not (self.proxy or named) or url.is_loopback:
            return None
        exempt = re.findall(r"[^,\s]+", _variable("no_proxy")) if self.no_proxy is None else self.no_proxy
        if any(_covers(entry.lower(), url) for entry in exempt):
            return None
        try:
            return self.proxy or Proxy.parse(named)
        except ValueError as error:  # going direct instead would pass the proxy's rules by
            raise EgressError(f"{url.scheme.upper()}_PROXY {error}") from None

    def tls_for(self, host: str | None) -> ssl.SSLContext:
        """Shared, so do not change it. A file that was replaced counts from the next connection.

        With no host, it shows no client certificate.
        """
        pair = self.client_certificates.get(host.lower()) if host else None
        system = ssl.get_default_verify_paths()
        return _client_context(self.authorities, pair, (system, versions(*self.authorities, *(pair or ()))))

    async def connect(self, protocol: Callable[[], P], url: HttpUrl, tls: ssl.SSLContext | None) -> P:
        """Without `tls`, this may be a connection to the proxy, whose requests must name the whole URL."""
        loop, proxy = asyncio.get_running_loop(), self.proxy_for(url)
        if proxy and tls:
            tunnel = await proxy.tunnel(url.host, url.port)
            return (await loop.create_connection(protocol, sock=tunnel, ssl=tls, server_hostname=url.host))[1]
        first_hop = proxy or url
        return (await loop.create_connection(protocol, first_hop.host, first_hop.port, ssl=tls))[1]


_current = Egress()


def current() -> Egress:
    return _current


def use(egress: Egress) -> None:
    """For the whole process, like the variables that it overrides."""
    global _current
    _current = egress


def address_of(url: URL) -> HttpUrl:
    return HttpUrl(url.scheme, str(url.raw_host).lower(), url.port or 0, url.raw_path, url.raw_query_string)


def versions(*paths: Path) -> tuple[object, ...]:
    """Differs once one of the files has been changed or replaced."""
    found = [path.stat() if path.exists() else None for path in paths]
    return tuple(each and (each.st_ino, each.st_mtime_ns, each.st_size) for each in found)


@functools.lru_cache(64)
def _client_context(authorities: tuple[Path, ...], pair: KeyPair | None, _version: object) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for path in authorities:
        try:
            context.load_verify_locations(path)
        except ssl.SSLError:
            raise EgressError(f"{path} must hold certificates in PEM") from None
        except OSError as error:
            raise EgressError(f"{path} cannot be read: {error.strerror}") from None
    if pair:
        pair.load_into(context)
    return context


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.upper(), "")


def _covers(entry: str, url: HttpUrl) -> bool:
    """An entry is `*`, an address, a network, or a domain with its subdomains. It may end in a port."""
    name = entry.removesuffix(f":{url.port}") if not ip_literal(entry) else entry
    if name == "*":
        return True
    if address := ip_literal(url.host):
        try:
            return address in ipaddress.ip_network(name.strip("[]"), strict=False)
        except ValueError:
            return False
    return f".{url.host.rstrip('.')}".endswith(f".{name.strip('*.')}")
