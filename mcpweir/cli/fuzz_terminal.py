"""A campaign at a terminal: the question before it, its progress, and Ctrl-C."""

import asyncio
import signal
import sys
import textwrap
from collections.abc import Sequence

import typer

from mcpweir.fuzzing import FuzzOptions, planned
from mcpweir.signals import cancel_at_signals
from mcpweir_core.concurrency import Tasks
from mcpweir_core.errors import OperatorError
from mcpweir_core.findings.finding import Report
from mcpweir_core.text import visible
from mcpweir_fuzz.campaign import Campaign
from mcpweir_fuzz.selection import Selection

_LOG_SECONDS = 10


def run_in_terminal(target: str | Sequence[str], options: FuzzOptions, *, is_agreed: bool) -> Report:
    async def run() -> Report:
        async def agree(selection: Selection) -> None:
            _announce(plan.target.label, selection)
            if not is_agreed:
                _ask()
                cancel_at_signals([])
            progress.start(_show_progress(campaign))

        cancel_at_signals([])
        progress = Tasks()
        async with planned(target, options) as plan:
            campaign = Campaign(plan, agree)
            try:
                return await campaign.run()
            finally:
                await progress.finish()
                for line in plan.emission.told if plan.emission else ():
                    typer.echo(line, err=True)

    try:
        return asyncio.run(run())
    except (asyncio.CancelledError, typer.Abort):
        raise OperatorError("Interrupted before the campaign had begun.") from None


def _announce(label: str, selection: Selection) -> None:
    others = [
        each.tool for each in selection.operations if not each.is_tool and not each.method.endswith("/list")
    ]
    called = ", ".join(visible(name, 100) for name in (*selection.tools, *others)) or "only its lists"
    lines = textwrap.wrap(f"The campaign will write to {visible(label, 200)}, and call: {called}.", 110)
    lines += [f"Left out: {visible(tool, 100)} ({why})." for tool, why in selection.left_out.items()]
    typer.echo("\n".join(lines), err=True)


def _ask() -> None:
    if not sys.stdin.isatty():
        raise OperatorError("Nothing was called. There is no terminal to ask at, so agree with --yes.")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not typer.confirm("Go ahead?", err=True):
        raise OperatorError("Nothing was called.")


async def _show_progress(campaign: Campaign) -> None:
    if not sys.stderr.isatty():
        while True:
            await asyncio.sleep(_LOG_SECONDS)
            typer.echo(_status(campaign), err=True)
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", style="cyan")
    with Live(spinner, console=Console(stderr=True), auto_refresh=False, transient=True) as live:
        while True:
            spinner.update(text=Text(_status(campaign)))
            live.refresh()
            await asyncio.sleep(0.2)


def _status(campaign: Campaign) -> str:
    figures = campaign.figures()
    share = figures["live_handle_share"]
    return "  ".join(
        [
            f"{figures['seconds']:.0f} s",
            f"{figures['calls_a_second']:,} calls/s",
            f"tools {figures['tools_reached']}/{figures['tools']}",
            f"live handles {'-' if share is None else format(share, '.0%')}",
            f"findings {campaign.findings_so_far}",
            campaign.tally.phase,
        ]
    )
