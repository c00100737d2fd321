"""What the commands that report findings share: their options, their targets and their exit code."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from mcpweir_core.errors import OperatorError
from mcpweir_core.findings.formats import ReportFormat
from mcpweir_core.findings.severity import Severity

if TYPE_CHECKING:
    from mcpweir_core.findings.finding import Report

Format = Annotated[
    ReportFormat, typer.Option("--format", case_sensitive=False, help="The form of the report.")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write the report to this file.")]
FailOn = Annotated[
    Severity, typer.Option(case_sensitive=False, help="Exit 1 for a finding this severe or worse.")
]
Baseline = Annotated[Path | None, typer.Option(help="A JSON report, whose findings do not count again.")]
Variables = Annotated[
    list[str] | None,
    typer.Option("--env", metavar="KEY=VALUE", help="A variable for the command. Repeatable."),
]
AllowRead = Annotated[
    list[Path] | None,
    typer.Option("--allow-read", metavar="PATH", help="Let the sandboxed server read it. Repeatable."),
]
AllowWrite = Annotated[
    list[Path] | None,
    typer.Option("--allow-write", metavar="PATH", help="Let the sandboxed server change it. Repeatable."),
]
AllowNetwork = Annotated[bool, typer.Option("--allow-network", help="Give the sandboxed server the network.")]


class TakesCommand(TyperCommand):
    """What follows `--` is a server's command line, and is kept apart from the arguments before it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def pairs(option: str, form: str, given: list[str] | None) -> dict[str, str]:
    """A value may be a secret, so a mistake does not repeat it."""
    split = [each.partition("=") for each in given or ()]
    if not all(name and equals for name, equals, _ in split):
        raise OperatorError(f"Write {option} {form}.")
    if len({name for name, _, _ in split}) < len(split):
        raise OperatorError(f"{option} has the same name twice.")
    return {name: value for name, _, value in split}


def token_in(variable: str, whose: str) -> str:
    # The mistake may be the token itself in place of a name, so an odd name is not repeated.
    if not os.environ.get(variable, "").strip():
        named = f" {variable}" if re.fullmatch(r"[A-Z_][A-Z0-9_]{0,23}", variable) else ""
        raise OperatorError(
            f"The environment variable{named} that should hold the token of {whose} is not set."
        )
    return os.environ[variable]


def reporter(
    form: ReportFormat, output: Path | None, fail_on: Severity, baseline: Path | None
) -> Callable[["Report"], NoReturn]:
    """Mistakes in these options show now, and not after the work."""
    from mcpweir_core.findings.json_report import read_baseline

    known = read_baseline(baseline) if baseline else {}
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise OperatorError(f"{output}: cannot be written. Name a file in a folder that exists.")

    def finish(report: "Report") -> NoReturn:
        from mcpweir_core.findings.text_report import uncoloured, verdict_of
        from mcpweir_core.text import visible

        report = report.against(known)
        text = form.render(report, fail_on)
        if output:
            _write(output, uncoloured(text))
        else:
            typer.echo(text)
        if output or form is not ReportFormat.TEXT:
            for line in (*(f"error: {error}" for error in report.errors), verdict_of(report)):
                typer.echo(visible(line, 2000), err=True)
        raise typer.Exit(report.exit_code(fail_on))

    return finish


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(f"{text}\n", encoding="utf-8")
    except OSError as error:
        typer.echo(text)  # so that the work is not lost
        raise OperatorError(f"{path}: cannot be written: {error.strerror}.") from None
