"""mcpweir.yaml."""

import ipaddress
import os
import re
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from mcpweir.operations.settings import (
    Address,
    CertificateFiles,
    Listen,
    LoggingSettings,
    MetricsSettings,
    NetworkSettings,
    ShutdownSettings,
)
from mcpweir_authz.fleet import Fleet, Server, ServerAccess
from mcpweir_authz.settings import IssuerSettings
from mcpweir_core import egress
from mcpweir_core.audit.settings import AuditSettings
from mcpweir_core.errors import OperatorError
from mcpweir_core.urls import canonical_origin, canonical_resource, parse_http_url
from mcpweir_core.yaml_file import MisplacedError, YamlFile, nearest
from mcpweir_gateway.settings import GATEWAY_KEYS, HTTP_KEYS, STDIO_KEYS, ApprovalSettings, UpstreamSettings
from mcpweir_policies.files import PolicyFiles

_REFERENCE = re.compile(r"\$(\$)(?=\{)|\$\{([^}]*)(\}?)")
_DEFAULT_PORT = 8400


def _server_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("a server's name is up to 64 letters, digits and . _ - characters")
    return name


def _resource(url: str) -> str:
    canonical_resource(url)
    return url


def _network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise ValueError("must be an address or a network, such as 10.0.0.0/8") from None


def _database_url(text: str) -> str:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    is_file = (
        url and url.drivername == "sqlite" and url.database not in (None, "", ":memory:") and not url.query
    )
    if not (is_file or (url and url.drivername in ("postgres", "postgresql", "postgresql+psycopg"))):
        raise ValueError("must be postgresql://user:password@host/name or sqlite:///path/to/file.db")
    if not is_file and re.match(r"[^:]*://[^:/]*:[^@]*@.*@", text):
        # The rest of the password would be taken for the host, and shown in errors.
        raise ValueError("has a second @. Write one that is part of the password as %40")
    return text


class ServerEntry(ServerAccess, UpstreamSettings):
    resource: Annotated[str, AfterValidator(_resource)] | None = None
    source: str | None = None

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if [self.upstream, self.command, self.resource].count(None) != 2:
            raise ValueError(
                "needs either `upstream:` or `command:` (behind the gateway), "
                "or `resource:` (verifies tokens itself)"
            )
        for keys, fits, where in (
            ((*HTTP_KEYS, "account"), self.upstream, "`upstream:`"),
            (STDIO_KEYS, self.command, "`command:`"),
            (GATEWAY_KEYS, self.is_behind_gateway, "`upstream:` or `command:`"),
        ):
            for key in self.model_fields_set.intersection(keys) if not fits else ():
                raise MisplacedError((key,), f"applies only to a server with {where}. Remove it")
        setters = [key for key in ("account", "mint_token") if getattr(self, key)]
        if len(setters) + ("authorization" in map(str.lower, self.headers)) > 1:
            raise MisplacedError((setters[0],), "would replace the Authorization header. Keep one of the two")
        return self


class Settings(IssuerSettings):
    version: Literal[1] = 1
    listen: Listen | None = None
    trusted_proxies: list[Annotated[str, AfterValidator(_network)]] = Field(default_factory=list)
    allowed_origins: list[Annotated[str, AfterValidator(canonical_origin)]] = Field(default_factory=list)
    database: Annotated[str, AfterValidator(_database_url)] | None = Field(None, repr=False)
    policy: str = "policy.yaml"
    candidate_policy: str | None = None
    default_server: str | None = None
    servers: dict[Annotated[str, AfterValidator(_server_name)], ServerEntry] = Field(default_factory=dict)
    approvals: ApprovalSettings = ApprovalSettings()
    audit_log: AuditSettings = AuditSettings()
    network: NetworkSettings = NetworkSettings()
    tls: CertificateFiles | None = None
    metrics: MetricsSettings | None = None
    logging: LoggingSettings = LoggingSettings()
    shutdown: ShutdownSettings = ShutdownSettings()

    def resource_of(self, name: str) -> str:
        return self.servers[name].resource or f"{self.issuer}/mcp/{name}"

    @model_validator(mode="after")
    def _tls_fits_the_issuer(self) -> Self:
        issuer = parse_http_url(self.issuer)
        if self.tls and issuer.scheme != "https":
            raise MisplacedError(("tls",), "needs an https `issuer`")
        if self.tls and not (self.listen or issuer.is_loopback):
            raise MisplacedError(("tls",), "needs `listen`, such as 0.0.0.0:443")
        return self

    @model_validator(mode="after")
    def _servers_are_distinct(self) -> Self:
        owners: dict[str, str] = {}
        for name in self.servers:
            for identity in (name.lower(), canonical_resource(self.resource_of(name))):
                if owners.setdefault(identity, name) != name:
                    problem = f"has the same name or URL as '{owners[identity]}'. Give each server its own"
                    raise MisplacedError(("servers", name), problem)
        for name, entry in self.servers.items():
            # The upstream's URL is the audience of its tokens, and no grant may be able to ask for that.
            if entry.mint_token and (owner := owners.get(canonical_resource(str(entry.upstream)))):
                problem = f"needs an upstream that clients get no token for, but this is the URL of '{owner}'"
                raise MisplacedError(("servers", name, "mint_token"), problem)
        if self.default_server is not None and self.default_server not in self.servers:
            hint = nearest(self.default_server, list(self.servers))
            raise MisplacedError(("default_server",), f"is not one of the servers. {hint}")
        return self

    @model_validator(mode="after")
    def _workloads_name_what_exists(self) -> Self:
        for name, workload in self.workloads.items():
            scopes = [
                scope
                for each in workload.servers
                if each in self.servers
                for scope in self.servers[each].scopes
            ]
            for key, known in (("servers", list(self.servers)), ("scopes", scopes)):
                for value in set(getattr(workload, key) or ()).difference(known):
                    raise MisplacedError(
                        ("workloads", name, key), f"'{value}' is not known. {nearest(value, known)}"
                    )
        return self


@dataclass(frozen=True)
class Config:
    path: Path
    settings: Settings
    secret_files: tuple[Path, ...] = ()  # private keys, and those that ${file:path} names

    @classmethod
    def load(cls, path: Path) -> Self:
        """From here on, the requests of this process follow its `network`."""
        if not path.exists():
            raise OperatorError(
                f"{path}: no such file. Run `mcpweir init` to make one, or name yours with --config."
            )
        files: list[Path] = []
        settings = YamlFile(path).parse(Settings, partial(_expand, path.parent, files))
        egress.use(settings.network.egress(path.parent.absolute()))
        pairs = [settings.tls, *settings.network.client_certificates.values()]
        return cls(path, settings, (*files, *(path.parent / pair.key for pair in pairs if pair)))

    @property
    def state_folder(self) -> Path:
        return self.path.parent / ".mcpweir"

    @property
    def audit_folder(self) -> Path:
        return self.path.parent / self.settings.audit_log.folder

    @property
    def behind_gateway(self) -> list[str]:
        return [name for name, entry in self.settings.servers.items() if entry.is_behind_gateway]

    @property
    def policy_files(self) -> PolicyFiles:
        folder, candidate = self.path.parent, self.settings.candidate_policy
        return PolicyFiles(
            folder / self.settings.policy,
            folder / candidate if candidate else None,
            folder / "mcpweir.lock",
            self.behind_gateway,
        )

    @property
    def listen(self) -> Address:
        issuer = parse_http_url(self.settings.issuer)
        # Without `tls`, an https issuer has a proxy in front, which holds the issuer's own port.
        default = (
            Address(issuer.host, issuer.port)
            if issuer.scheme == "http" or self.settings.tls
            else Address("127.0.0.1", _DEFAULT_PORT)
        )
        return self.settings.listen or default

    @property
    def database_url(self) -> URL:
        url = make_url(self.settings.database or "sqlite:///.mcpweir/mcpweir.db")
        if url.drivername == "sqlite":
            return url.set(database=str((self.path.parent / str(url.database)).absolute()))
        return url.set(drivername="postgresql+psycopg")

    @cached_property
    def fleet(self) -> Fleet:
        settings = self.settings
        servers = [
            Server(name, settings.resource_of(name), entry) for name, entry in settings.servers.items()
        ]
        return Fleet(servers, settings.default_server)


def _expand(folder: Path, files: list[Path], text: str) -> str:
    """Replace ${VARIABLE} and ${file:path}. `$${` stands for a plain `${`."""

    def value_of(match: re.Match[str]) -> str:
        escaped, name, closed = match.groups()
        if escaped:
            return "$"
        if closed and name.startswith("file:"):
            files.append(path := folder / name.removeprefix("file:"))
            try:
                return path.read_text(encoding="utf-8-sig").strip()
            except (OSError, ValueError):
                raise ValueError(
                    f"{path} cannot be read as UTF-8 text. Check the path and its mode."
                ) from None
        if not (closed and re.fullmatch(r"\w+", name)):
            raise ValueError("write ${VARIABLE} or ${file:path}, or $${ for a plain ${.")
        if not os.environ.get(name):
            raise ValueError(f"the environment variable {name} is not set. Set it, or write the value here.")
        return os.environ[name]

    return _REFERENCE.sub(value_of, text)
