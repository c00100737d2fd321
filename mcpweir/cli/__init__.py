"""The `mcpweir` command. Each subcommand imports what it needs when it runs."""

import atexit
import gc
import sys
import traceback

import typer

from mcpweir.cli import (
    approvals,
    backups,
    clients,
    fuzz,
    grants,
    handles,
    keys,
    log,
    pin,
    policy,
    rehome,
    reports,
    revoke,
    running,
    scan,
    schema,
    users,
)
from mcpweir.cli.options import group
from mcpweir_core.errors import OperatorError, UnavailableError

_YOUNG_OBJECTS_PER_COLLECTION = 50_000

app = group("Security and authorization for MCP deployments.")
app.command()(running.demo)
app.command()(running.init)
app.command()(running.serve)
app.command(cls=reports.TakesCommand)(scan.scan)
app.command()(scan.audit)
app.command(cls=reports.TakesCommand)(fuzz.fuzz)
app.command()(revoke.revoke)
app.command()(pin.pin)
app.command()(rehome.rehome)
app.command()(backups.backup)
app.command()(backups.restore)
app.command()(schema.schema)
app.add_typer(policy.app, name="policy")
app.add_typer(handles.app, name="handles")
app.add_typer(approvals.app, name="approvals")
app.add_typer(log.app, name="log")
app.add_typer(users.app, name="user")
app.add_typer(clients.app, name="client")
app.add_typer(grants.app, name="grant")
app.add_typer(keys.app, name="keys")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"mcpweir {version('mcpweir')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


def main() -> None:
    # Most objects are those of modules, and live to the end. Walking them took a quarter of a command's time.
    gc.set_threshold(_YOUNG_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    try:
        if any("\udc80" <= character <= "\udcff" for character in "".join(sys.argv[1:])):
            raise OperatorError("An argument is not UTF-8 text.")
        app(prog_name="mcpweir")
    except (OperatorError, UnavailableError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2)
    except Exception:  # Python's own exit code, 1, would read as findings
        traceback.print_exc()
        sys.exit(2)
