"""A config, in the one form that the checks see whichever client it is for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mcpweir_core.findings.finding import Confidence, Finding, Location, Rule
from mcpweir_core.findings.severity import Severity
from mcpweir_scanners.configs.commands import Word
from mcpweir_scanners.configs.credentials import Credential
from mcpweir_scanners.configs.keys import KeyPath
from mcpweir_scanners.configs.lines import Lines
from mcpweir_scanners.configs.masking import Mask
from mcpweir_scanners.configs.packages import Package
from mcpweir_scanners.scan import found


class Exposure(NamedTuple):
    credential: Credential
    path: KeyPath


class Approval(NamedTuple):
    """A setting that lets tools run unasked."""

    setting: str
    effect: str
    path: KeyPath


@dataclass
class ServerEntry:
    """Values are as written, with references such as `${VAR}` left in. Only the name is masked."""

    name: str
    location: Location
    path: KeyPath = field(repr=False)
    disabled: bool = False
    command: list[str] = field(default_factory=list, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    cwd: str = field(default="", repr=False)
    url: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    has_env_file: bool = False
    endpoints: list[Word] = field(default_factory=list, repr=False)
    packages: list[Package] = field(default_factory=list, repr=False)
    exposures: list[Exposure] = field(default_factory=list, repr=False)
    approvals: list[Approval] = field(default_factory=list, repr=False)

    @property
    def secrets(self) -> list[str]:
        return list(dict.fromkeys(each.credential.value for each in self.exposures))


@dataclass(frozen=True)
class ClientConfig:
    path: Path
    servers: list[ServerEntry]
    approvals: list[Approval] = field(repr=False)  # those outside any server's entry
    lines: Lines = field(repr=False)
    mask: Mask = field(repr=False)

    def finding(
        self,
        rule: Rule,
        severity: Severity,
        message: str,
        server: ServerEntry | None,
        at: KeyPath,
        *,
        cause: Sequence[str] = (),
        confidence: Confidence = "high",
        evidence: dict[str, str] | None = None,
        fix: str = "",
        even_if_disabled: bool = False,
    ) -> Finding:
        """Every finding is made here, so that none escapes the mask."""
        if server and server.disabled and not even_if_disabled:
            severity, message = Severity.LOW, f"{message} The server is disabled."
        # Claude Code keeps servers of one name for several projects in one file.
        scope = map(str, server.path[:-1] if server else ())
        return found(
            rule,
            severity,
            self.mask(message),
            cause=[self.mask(each) for each in (*scope, *cause)],
            confidence=confidence,
            server=server.name if server else None,
            location=Location(str(self.path), self.lines.of(at)),
            evidence={key: self.mask(value) for key, value in (evidence or {}).items()},
            fix=self.mask(fix),
        )
