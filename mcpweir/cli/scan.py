"""`mcpweir scan` and `mcpweir audit`."""

from pathlib import Path
from typing import Annotated

import typer

from mcpweir.cli import reports
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath
from mcpweir_core.errors import OperatorError
from mcpweir_core.findings.formats import ReportFormat
from mcpweir_core.findings.severity import Severity

Local = Annotated[bool, typer.Option("--local", help="Also this user's client configs.")]
OsvFiles = Annotated[
    list[Path] | None, typer.Option("--osv", help="More advisories: an OSV file or folder. Repeatable.")
]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", min=0.1, max=3600, help="For each answer of a server.")
]


def scan(
    context: typer.Context,
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            help="A URL, a saved list, a client config or a source folder. Or end with -- COMMAND."
        ),
    ] = None,
    local: Local = False,
    start: Annotated[
        bool, typer.Option("--start", help="Start or contact the servers in the client configs.")
    ] = False,
    token: Annotated[
        str | None, typer.Option(metavar="ENV_VAR", help="The variable with a token for the URL.")
    ] = None,
    env: reports.Variables = None,
    sandbox: Annotated[
        bool | None,
        typer.Option(
            "--sandbox/--no-sandbox", help="Confine the servers that it starts.", show_default=False
        ),
    ] = None,
    allow_read: reports.AllowRead = None,
    allow_write: reports.AllowWrite = None,
    allow_network: reports.AllowNetwork = False,
    osv: OsvFiles = None,
    all_bandit: Annotated[bool, typer.Option("--all-bandit", help="Also what no tool can reach.")] = False,
    timeout: Timeout = 10,
    form: reports.Format = ReportFormat.TEXT,
    output: reports.Output = None,
    fail_on: reports.FailOn = Severity.MEDIUM,
    baseline: reports.Baseline = None,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The config with the fleet.")] = None,
) -> None:
    """Check servers, their definitions, client configs and Python source. No tool is called."""
    from mcpweir.scanning import ScanOptions, scan_targets

    if not (targets or local or context.meta["command"]):
        raise OperatorError("Give a URL, a file, a folder, --local, or -- COMMAND at the end.")
    options = ScanOptions(
        local=local,
        start=start,
        token=reports.token_in(token, "the URL") if token else "",
        command=context.meta["command"],
        env=reports.pairs("--env", "KEY=VALUE", env),
        sandbox=sandbox,
        allow_read=allow_read or (),
        allow_write=allow_write or (),
        allow_network=allow_network,
        osv=osv or (),
        all_bandit=all_bandit,
        timeout=timeout,
        config=config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None),
    )
    finish = reports.reporter(form, output, fail_on, baseline)
    finish(scan_targets(targets or [], options))


def audit(
    client_configs: Annotated[list[Path] | None, typer.Argument(help="Client configs to judge too.")] = None,
    local: Local = False,
    pack: Annotated[
        list[str] | None, typer.Option(help="A further pack of requirements. Repeatable.")
    ] = None,
    osv: OsvFiles = None,
    timeout: Timeout = 10,
    form: reports.Format = ReportFormat.TEXT,
    output: reports.Output = None,
    fail_on: reports.FailOn = Severity.MEDIUM,
    baseline: reports.Baseline = None,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Scan every server in the config, and judge it against the policy's requirements."""
    from mcpweir.auditing import audit_fleet
    from mcpweir.scanning import ScanOptions

    finish = reports.reporter(form, output, fail_on, baseline)
    options = ScanOptions(local=local, osv=osv or (), timeout=timeout, config=config)
    finish(audit_fleet(client_configs or [], pack or [], options))
