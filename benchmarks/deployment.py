"""A mcpweir process on loopback with default settings, for the benchmarks to measure."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2

from mcpweir.demo.processes import free_ports, python_module, running, wait_for_port

RESOURCE = "https://billing.example.com/mcp"


@dataclass(frozen=True)
class Deployment:
    config: Path
    port: int
    pid: int
    secret: str

    @property
    def issuer(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def token_of(self, client: str, secret: str) -> str:
        form = {"grant_type": "client_credentials", "client_id": client, "client_secret": secret}
        return str(httpx2.post(f"{self.issuer}/token", data=form, trust_env=False).json()["access_token"])

    def add_client(self, name: str) -> str:
        return _add_client(self.config, name)


def _add_client(config: Path, name: str) -> str:
    """Gives its secret."""
    servers = (f"--server={each}" for each in json.loads(config.read_text())["servers"])
    add = python_module(
        "mcpweir", "client", "add", name, *servers, "--group=staff", "--format=json", f"-c{config}"
    )
    return str(json.loads(subprocess.run(add, capture_output=True, check=True).stdout)["client_secret"])


@contextlib.contextmanager
def deployed(
    prefix: Sequence[str] = (),
    workers: int = 1,
    database: str | None = None,
    servers: Mapping[str, object] | None = None,
    policy: object = None,
    **more: object,
) -> Iterator[Deployment]:
    (port,) = free_ports(1)
    servers = servers or {"billing": {"resource": RESOURCE, "scopes": ["read", "write"]}}
    settings = {
        "issuer": f"http://127.0.0.1:{port}",
        "servers": servers,
        **({"database": database} if database else {}),
        **more,
    }
    with tempfile.TemporaryDirectory() as folder:
        config, log = Path(folder, "mcpweir.yaml"), Path(folder, "log")
        config.write_text(json.dumps(settings))
        text = policy.read_text() if isinstance(policy, Path) else json.dumps(policy)
        config.with_name("policy.yaml").write_text(text)
        secret = _add_client(config, "bench")
        serve = python_module("mcpweir", "serve", f"--workers={workers}", f"-c{config}")
        with running([*prefix, *serve], log) as process:
            wait_for_port(port, process, log)
            yield Deployment(config, port, process.pid, secret)
