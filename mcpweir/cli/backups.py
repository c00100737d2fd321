"""`mcpweir backup` and `mcpweir restore`."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath
from mcpweir_core.errors import OperatorError
from mcpweir_core.text import visible


def backup(
    file: Annotated[Path, typer.Argument(help="Where to write it, or - for standard output.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier backup.")] = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Save the database as it is at one moment. The server can keep running."""
    from mcpweir_core.files import written_durably
    from mcpweir_core.storage import snapshot

    is_piped = str(file) == "-"
    if is_piped and sys.stdout.isatty():
        raise OperatorError("A backup is not text. Name a file, or send the output to one.")
    if not is_piped and file.exists():
        if not overwrite:
            raise OperatorError(f"{file} exists. Choose another name, or add --overwrite.")
        with _reporting(file), file.open("rb") as earlier:
            try:
                snapshot.Snapshot(earlier)
            except OperatorError:
                raise OperatorError(f"{file} is not a backup, so it is not replaced.") from None
    with (
        options.opened(config, "backup.made", str(file)) as (_, store),
        _reporting(file),
        contextlib.nullcontext(sys.stdout.buffer) if is_piped else written_durably(file) as stream,
        store.database.connection() as connection,
    ):
        rows = snapshot.write(connection, stream)
    typer.echo(
        f"Saved {rows:,} rows. Restoring them takes the master key {store.master_key.sealing.id}.\n"
        "A backup holds neither that key, nor the config, policy, pins, audit log or stdio servers' folders.",
        err=is_piped,
    )


def restore(
    file: Annotated[Path, typer.Argument(help="The backup, or - for standard input.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace all that the database holds.")
    ] = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Fill the database from a backup, and end all tokens. Stop the servers first."""
    from mcpweir.config import Config
    from mcpweir.operations import restoring

    loaded = Config.load(config)
    with (
        _reporting(file),
        contextlib.nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as stream,
    ):
        outcome = restoring.restore(loaded, stream, overwrite=overwrite, by=options.operator())
    typer.echo(f"Restored {outcome.rows:,} rows as of {outcome.taken_at[:19]}Z.")
    typer.echo("All earlier tokens and sessions have ended, and the signing keys are new.")
    if outcome.lost_records:
        typer.echo(f"{outcome.lost_records:,} audit records of that time are not in {loaded.audit_folder}.")
    if outcome.set_aside:
        typer.echo(f"Audit files of another database are now in {outcome.set_aside[0].parent}.")
    typer.echo("Users, clients, secrets and handles are as they were then. Repeat each later change.")
    for change in outcome.undone:
        typer.echo(f"  Undone: {visible(change, 200)}")


@contextlib.contextmanager
def _reporting(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OperatorError(f"{error.filename or file}: {error.strerror}.") from None
