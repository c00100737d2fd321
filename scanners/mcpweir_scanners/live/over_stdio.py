"""Scan a server that runs as a child process."""

import contextlib
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from mcpweir_core.client import handshake
from mcpweir_core.client.connection import ServerError
from mcpweir_core.client.listing import EVERY_CAPABILITY
from mcpweir_core.client.scratch import scratch_program
from mcpweir_core.client.stdio import Program
from mcpweir_core.redaction import Secrets
from mcpweir_core.sandbox.grants import Sandbox
from mcpweir_core.text import visible
from mcpweir_scanners.live.check import run_checks
from mcpweir_scanners.live.checks import COMMON_CHECKS
from mcpweir_scanners.live.server import Server
from mcpweir_scanners.live.survey import Link, Survey, take_survey, within
from mcpweir_scanners.offering import Offering
from mcpweir_scanners.scan import Scan

_LAST_WORDS = 400


async def scan_command(
    command: Sequence[str],
    env: Mapping[str, str],
    name: str,
    *,
    folder: Path | None = None,
    sandbox: Sandbox | None = None,
    secrets: Collection[str] = (),
    timeout: float = 60,
) -> tuple[Scan, Offering | None]:
    """It gets a scratch home and a bare environment."""
    if not command:
        return Scan(errors=[f"{name}: The command is empty."]), None
    hidden = Secrets(*secrets)
    with tempfile.TemporaryDirectory(prefix="mcpweir-scan-", ignore_cleanup_errors=True) as scratch:
        root = Path(scratch)
        program = scratch_program(command, env, root, root / "cache", sandbox)._replace(
            folder=folder or Path.cwd()
        )
        try:
            survey = await _survey(program, name, hidden, timeout)
        except ServerError as error:
            said = _last_words(program, error, Secrets(*secrets, *env.values()))
            problem = (
                f"{name}: The server {error}{f': {said}' if said else '.'} {hidden.redacted(error.advice)}"
            )
            return Scan(errors=[problem.rstrip()]), None
    server = Server(name=name, survey=survey, facts=survey.facts)
    scan = await run_checks(COMMON_CHECKS, server)
    scan.skipped += server.skipped_definitions
    return scan, survey.offering


async def _survey(program: Program, name: str, secrets: Secrets, timeout: float) -> Survey:
    async with within(timeout):
        connection = await handshake.start_process(program, timeout, ["modern", "legacy"], EVERY_CAPABILITY)
    try:
        return await take_survey(Link(connection, "stdio"), name, secrets, timeout)
    finally:
        await connection.close()


def _last_words(program: Program, error: ServerError, secrets: Secrets) -> str:
    said = error.cause
    with contextlib.suppress(OSError):  # there is no such file if it never started
        said = program.stderr_path.read_text(errors="replace")
    return visible(secrets.redacted(said).strip()[-_LAST_WORDS:], _LAST_WORDS)
