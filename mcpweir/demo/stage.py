"""The demo's deployment: a shop and mcpweir, in a temporary folder."""

import contextlib
import io
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mcpweir.demo.processes import free_ports, python_module, running, wait_for_port
from mcpweir_core.errors import OperatorError

USER = "demo"
APPROVER = "demo-finance"

_CONFIG = """\
issuer: http://127.0.0.1:{port}
name: mcpweir demo
allowed_origins: [http://localhost:6274, http://127.0.0.1:6274] # MCP Inspector
servers:
  shop:
    upstream: http://127.0.0.1:{shop_port}/mcp
    groups: [staff]
    scopes:
      shop:use: Fill carts, pay and refund
"""
RULES = """\
- id: staff-use-shop
  tools: [shop/*]
  when: '"staff" in user.groups'
  effect: allow
- id: large-refund
  tools: [shop/refund]
  when: args.amount > 100
  effect: ask
  approvers: [group:finance]
  reason: Refunds over 100 need finance.
- id: no-wiping
  tools: [shop/wipe_orders]
  effect: deny
"""


@dataclass(frozen=True)
class Stage:
    config: Path
    issuer: str
    shop_upstream: str
    password: str

    @property
    def shop_url(self) -> str:
        return f"{self.issuer}/mcp/shop"

    @property
    def policy(self) -> Path:
        return self.config.with_name("policy.yaml")

    def command(self, *arguments: str, stdin: str = "", exit_code: int = 0) -> str:
        """In this process, since a new one would spend a second on imports."""
        from mcpweir.cli import app

        output, progress = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(progress), _as_a_command(stdin):
            code = app([*arguments, "--config", str(self.config)], standalone_mode=False)
        if (code or 0) != exit_code:
            raise OperatorError(
                f"`mcpweir {' '.join(arguments)}` failed: {output.getvalue()}{progress.getvalue()}"
            )
        return output.getvalue().strip()


@contextlib.contextmanager
def _as_a_command(stdin: str) -> Iterator[None]:
    """A command sets signal handlers of its own. The demo's must come back, to end its servers."""
    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
    terminal, sys.stdin = sys.stdin, io.TextIOWrapper(io.BytesIO(stdin.encode()))
    try:
        yield
    finally:
        sys.stdin = terminal
        for each, handler in handlers.items():
            signal.signal(each, handler)


@contextlib.contextmanager
def set_up() -> Iterator[Stage]:
    port, shop_port = free_ports(2)
    with tempfile.TemporaryDirectory(prefix="mcpweir-demo-") as name:
        config, log = Path(name, "mcpweir.yaml"), Path(name, "servers.log")
        config.write_text(_CONFIG.format(port=port, shop_port=shop_port))
        config.with_name("policy.yaml").write_text(f"version: 1\nrules:\n{RULES}")
        stage = Stage(
            config, f"http://127.0.0.1:{port}", f"http://127.0.0.1:{shop_port}/mcp", secrets.token_hex(8)
        )
        with (
            running(python_module("mcpweir.demo.shop", str(shop_port)), log) as shop,
            running(python_module("mcpweir", "serve", "--config", str(config)), log) as server,
        ):
            for user, group in ((USER, "staff"), (APPROVER, "finance")):
                stage.command("user", "add", user, "--group", group, "--password-stdin", stdin=stage.password)
            wait_for_port(shop_port, shop, log)
            wait_for_port(port, server, log)
            yield stage
