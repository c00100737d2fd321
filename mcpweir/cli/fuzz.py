"""`mcpweir fuzz`."""

from pathlib import Path
from typing import Annotated

import typer

from mcpweir.cli import reports
from mcpweir_core.errors import OperatorError
from mcpweir_core.findings.formats import ReportFormat
from mcpweir_core.findings.severity import Severity

Values = list[str] | None


def fuzz(
    context: typer.Context,
    target: Annotated[
        str | None, typer.Argument(help="A URL, or a server in the config. Or end with -- COMMAND.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask before writing to the server.")
    ] = False,
    identity: Annotated[
        Values,
        typer.Option(metavar="NAME=ENV_VAR", help="A user, and the variable with their token. Repeatable."),
    ] = None,
    foreign_token: Annotated[
        str | None, typer.Option(metavar="ENV_VAR", help="The variable with a token for another server.")
    ] = None,
    group: Annotated[
        Values, typer.Option(help="A group of the users made for a server in the config. Repeatable.")
    ] = None,
    env: reports.Variables = None,
    sandbox: Annotated[
        bool | None,
        typer.Option(
            "--sandbox/--no-sandbox",
            help="Confine the command. By default, if bubblewrap works.",
            show_default=False,
        ),
    ] = None,
    allow_read: reports.AllowRead = None,
    allow_write: reports.AllowWrite = None,
    allow_network: reports.AllowNetwork = False,
    include: Annotated[
        Values, typer.Option(metavar="TOOL", help="Call it despite openWorldHint. Repeatable.")
    ] = None,
    exclude: Annotated[Values, typer.Option(metavar="TOOL", help="Do not call it. Repeatable.")] = None,
    check: Annotated[Values, typer.Option(metavar="ID", help="Run only this check. Repeatable.")] = None,
    campaign: Annotated[Path | None, typer.Option(help="A campaign file, with examples and hooks.")] = None,
    seed: Annotated[int | None, typer.Option(help="Makes the same choices as an earlier run.")] = None,
    max_time: Annotated[float, typer.Option(metavar="SECONDS", min=1, max=1e6, help="The time budget.")] = 60,
    max_sequences: Annotated[
        int | None, typer.Option(min=0, help="Stop after this many random sequences.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0.1, max=3600, help="How long a silence is a hang.")
    ] = None,
    corpus: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Resume from here, and save to it.")
    ] = None,
    replay: Annotated[Path | None, typer.Option(help="Only replay the findings in this JSON file.")] = None,
    emit_policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a policy whose shields close the findings.")
    ] = None,
    server_name: Annotated[
        str | None, typer.Option(help="The server's name in that policy. By default it is *, for any.")
    ] = None,
    allow_remote: Annotated[
        bool, typer.Option("--allow-remote", help="Allow a server beyond loopback.")
    ] = False,
    rate: Annotated[
        float | None,
        typer.Option(min=0.1, max=1e6, help="Calls a second at most. Beyond loopback, 10 by default."),
    ] = None,
    form: reports.Format = ReportFormat.TEXT,
    output: reports.Output = None,
    fail_on: reports.FailOn = Severity.MEDIUM,
    baseline: reports.Baseline = None,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The config file.")] = None,
) -> None:
    """Call a server in sequences, as several users, and prove its state faults."""
    from mcpweir.cli.fuzz_terminal import run_in_terminal
    from mcpweir.fuzzing import FuzzOptions

    command = context.meta["command"]
    if bool(target) == bool(command):
        raise OperatorError("Give one target: a URL, a server in the config, or -- COMMAND at the end.")
    variables = reports.pairs("--identity", "NAME=ENV_VAR", identity)
    options = FuzzOptions(
        seed=seed,
        max_time=max_time,
        max_sequences=max_sequences,
        timeout=timeout,
        rate=rate,
        allow_remote=allow_remote,
        identities={name: reports.token_in(variable, name) for name, variable in variables.items()},
        foreign_token=foreign_token and reports.token_in(foreign_token, "another server"),
        groups=group or (),
        env=reports.pairs("--env", "KEY=VALUE", env),
        sandbox=sandbox,
        allow_read=allow_read or (),
        allow_write=allow_write or (),
        allow_network=allow_network,
        checks=check or (),
        include=include or (),
        exclude=exclude or (),
        campaign=campaign,
        corpus=corpus,
        replay=replay,
        emit_policy=emit_policy,
        server_name=server_name,
        config=config,
    )
    finish = reports.reporter(form, output, fail_on, baseline)
    finish(run_in_terminal(target or command, options, is_agreed=yes))
