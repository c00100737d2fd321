"""The keys of mcpweir.yaml that are about running it."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from mcpweir_core.egress import Egress, KeyPair, Proxy
from mcpweir_core.urls import ip_literal
from mcpweir_core.yaml_file import Section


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
