"""The keys of mcpweir.yaml that are about running it."""

import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from mcpweir_core.durations import HOUR, Seconds
from mcpweir_core.egress import Egress, KeyPair, Proxy
from mcpweir_core.urls import ip_literal
from mcpweir_core.yaml_file import Section

SHARED_METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


class Address(NamedTuple):
    host: str
    port: int


def _address(value: object) -> Address:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})", str(value))
    if not match or not 0 < int(match[3]) < 65536:
        raise ValueError("must be host:port, such as 127.0.0.1:8400")
    return Address(match[1] or match[2], int(match[3]))


Listen = Annotated[Address, BeforeValidator(_address), WithJsonSchema({"type": "string"})]


def _scrape_token(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._~+/-]{16,}=*", text):
        raise ValueError("must be 16 or more random letters and digits. `openssl rand -hex 32` makes one")
    return text


def _proxy(text: str) -> str:
    Proxy.parse(text)
    return text


def _exemption(text: str) -> str:
    if not re.fullmatch(r"\*|(\*?\.)?[\w.-]+(:[0-9]+)?|\[?[0-9a-fA-F:.]+(\](:[0-9]+)?|/[0-9]+)?", text):
        raise ValueError("must be one domain, address or network, such as corp.example or 10.0.0.0/8")
    return text


def _host(text: str) -> str:
    if not (ip_literal(text) or re.fullmatch(r"[\w.-]+", text)):
        raise ValueError("must be a host's name or address, with no scheme or port")
    return text.lower()


class CertificateFiles(Section):
    certificate: str
    key: str

    def within(self, folder: Path) -> KeyPair:
        return KeyPair(folder / self.certificate, folder / self.key)


class NetworkSettings(Section):
    ca_files: list[str] = Field(default_factory=list)
    client_certificates: dict[Annotated[str, AfterValidator(_host)], CertificateFiles] = Field(
        default_factory=dict
    )
    proxy: Annotated[str, AfterValidator(_proxy)] | None = Field(default=None, repr=False)
    no_proxy: list[Annotated[str, AfterValidator(_exemption)]] | None = None
    proxy_checks_addresses: bool = False

    def egress(self, folder: Path) -> Egress:
        return Egress(
            Proxy.parse(self.proxy) if self.proxy else None,
            self.no_proxy,
            self.proxy_checks_addresses,
            tuple(folder / name for name in self.ca_files),
            {host: files.within(folder) for host, files in self.client_certificates.items()},
        )


class MetricsSettings(Section):
    listen: Listen | None = None
    token: Annotated[str, AfterValidator(_scrape_token)] | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _is_not_public(self) -> Self:
        if not (self.listen or self.token):
            raise ValueError("needs `listen:` for an address of its own, or `token:` for the public one")
        return self


class LoggingSettings(Section):
    format: Literal["text", "json"] = "text"
    level: Literal["info", "warning", "error"] = "info"
    audit_to_stdout: bool = False


class ShutdownSettings(Section):
    delay: Annotated[Seconds, Field(le=HOUR)] = 0
    timeout: Annotated[Seconds, Field(le=HOUR)] = 20
