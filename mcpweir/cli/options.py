"""What the subcommands share: options, the open store, and tables."""

import contextlib
import enum
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mcpweir_core.errors import NoDatabaseError, OperatorError
from mcpweir_core.text import visible

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from mcpweir.config import Config
    from mcpweir_authz.fleet import Server
    from mcpweir_core.storage.store import Store


class Format(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


Rows = Sequence[Mapping[str, object]]
DEFAULT_CONFIG = Path("mcpweir.yaml")
ConfigPath = Annotated[Path, typer.Option("--config", "-c", help="The config file.")]
OutputFormat = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="The form of the output.")
]
AddedGroups = Annotated[
    list[str] | None, typer.Option("--group", "--add-group", help="A group to join. Repeatable.")
]
RemovedGroups = Annotated[
    list[str] | None, typer.Option("--remove-group", help="A group to leave. Repeatable.")
]


def group(summary: str) -> typer.Typer:
    # Plain help loads faster, and typer's own tracebacks could show the values of secrets.
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


@contextlib.contextmanager
def opened(
    path: Path, event: str = "", subject: object = None, *, create: bool = False
) -> Iterator[tuple["Config", "Store"]]:
    """A command that changes something names its `event`, which goes to the audit log if it succeeds."""
    from mcpweir.config import Config
    from mcpweir.restore_guard import RestoreGuard
    from mcpweir.state import open_state

    config = Config.load(path)
    store = open_state(config, create=create)
    with contextlib.closing(store):
        yield config, store
        if event:
            store.audit.note(event, subject=subject, by=operator())
        RestoreGuard(config, store).note_progress()


def operator() -> str:
    return f"operator:{os.environ.get('SUDO_USER') or os.environ.get('USER') or 'unknown'}"


def server_named(config: "Config", name: str) -> "Server":
    from mcpweir_core.yaml_file import nearest

    fleet = config.fleet
    server = fleet.servers.get(name) or fleet.find(name)
    if server is None:
        raise OperatorError(f"{config.path} has no server {name!r}. {nearest(name, list(fleet.servers))}")
    return server


def checked_groups(groups: Iterable[str] | None) -> list[str]:
    from mcpweir_authz.fleet import check_group

    try:
        return [check_group(name) for name in groups or ()]
    except ValueError as error:
        raise OperatorError(f"--group: {error}. Repeat the option for several.") from None


def edited(
    current: Iterable[str], added: Iterable[str] | None, removed: Iterable[str] | None
) -> tuple[str, ...]:
    """Removing what is not there is an error: it is usually a typo, and the access would stay."""
    values, unwanted = list(current), list(removed or ())
    for value in unwanted:
        if value not in values:
            raise OperatorError(f"Cannot remove {value!r}. Present: {', '.join(values) or 'none'}.")
    return tuple(value for value in dict.fromkeys([*values, *(added or ())]) if value not in unwanted)


def span(option: str, text: str) -> int:
    from mcpweir_core.durations import seconds_in

    try:
        return seconds_in(text)
    except ValueError as error:
        raise OperatorError(f"{option} {error}.") from None


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def print_rows(path: Path, read: Callable[["Connection"], Rows], output: Format, when_empty: str) -> None:
    try:
        with opened(path) as (_, store), store.database.connection() as connection:
            rows = read(connection)
    except NoDatabaseError as error:
        rows, when_empty = [], str(error)
    if output is Format.JSON:
        typer.echo(json.dumps(rows, indent=2))
    else:
        print_table(rows, when_empty)


def print_report(
    output: Format, problems: list[str], skipped: list[str], when_clean: str, **counts: int
) -> None:
    """Exits 1 if there are problems."""
    if output is Format.JSON:
        typer.echo(json.dumps({"version": 1, **counts, "problems": problems, "skipped": skipped}, indent=2))
    else:
        for line in [*(f"Not checked: {each}" for each in skipped), *(problems or [when_clean])]:
            typer.echo(visible(line, 2000))
    if problems:
        raise typer.Exit(1)


def print_table(rows: Rows, when_empty: str) -> None:
    if not rows:
        typer.echo(when_empty, err=True)
    else:
        table = [
            [name.upper() for name in rows[0]],
            *([_cell(value) for value in row.values()] for row in rows),
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            typer.echo(
                "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
            )


def _cell(value: object) -> str:
    return visible(",".join(value) if isinstance(value, list | tuple) else str(value or ""), 200) or "-"
