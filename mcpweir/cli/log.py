"""`mcpweir log`."""

import itertools
import json
import re
import time
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from mcpweir.cli import options
from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath, Format, OutputFormat
from mcpweir_core.errors import OperatorError
from mcpweir_core.text import visible

app = options.group("Read and check the audit log.")

Since = Annotated[str | None, typer.Option(metavar="SPAN", help="Only so far back, such as 2h or 7d.")]

Records = Iterator[dict[str, Any]]

_OVERLAP_SECONDS = 60  # a record this young can be both in the history and among the new ones
_NEEDS_QUOTES = re.compile('[ ="]')
_UNSHOWN = ("seq", "time", "event", "mac", "groups", "kind", "jti")


@app.command()
def show(
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this caller's, by name or id.")
    ] = None,
    server: Annotated[str | None, typer.Option(metavar="NAME", help="Only this server's.")] = None,
    event: Annotated[str, typer.Option(help="Only events that start so, such as call or token.")] = "",
    effect: Annotated[str | None, typer.Option(help="Only allow, ask or deny.")] = None,
    since: Since = None,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new ones.")] = False,
    output: OutputFormat = Format.TEXT,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Print the records of all workers, oldest first. As JSON, each is a line."""

    def is_wanted(record: dict[str, Any]) -> bool:
        return (
            record["event"].startswith(event.lower())
            and _has(record, user, "name", "user", "client")
            and _has(record, server, "server")
            and _has(record, effect, "effect")
        )

    history, rest = history_and_rest(config, since) if follow else (records_since(config, since), iter(()))
    earlier = filter(is_wanted, history)
    for record in itertools.chain(deque(earlier, last) if last else earlier, filter(is_wanted, rest)):
        print(json.dumps(record) if output is Format.JSON else _line(record), flush=follow)


@app.command()
def verify(output: OutputFormat = Format.TEXT, config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Check that no record was changed, added or removed. Exits 1 if one was."""
    from mcpweir_core.audit import reading

    with options.opened(config) as (_, store), store.database.connection() as connection:
        outcome = reading.verify(store.audit, connection)
    summary = f"{outcome.records} records in {outcome.chains} chains are intact."
    options.print_report(output, outcome.problems, outcome.skipped, summary, records=outcome.records)


@app.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="SPAN", help="Such as 90d. At least 2d.")],
    force: Annotated[bool, typer.Option("--force", help="Even if the log does not verify.")] = False,
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Delete old files of the log, so that `log verify` does not miss them."""
    from mcpweir_core.audit import reading
    from mcpweir_core.durations import DAY

    if (seconds := options.span("--older-than", older_than)) < 2 * DAY:
        raise OperatorError("--older-than must be at least 2d, since a newer file may be in use.")
    with options.opened(config, "log.pruned", older_than) as (_, store):
        with store.database.connection() as connection:
            if not force and reading.verify(store.audit, connection).problems:
                raise OperatorError(
                    "`mcpweir log verify` finds problems, and pruning could hide them. Add --force."
                )
        with store.database.transaction() as connection:
            unwanted = reading.prune(store.audit.folder, time.time() - seconds, connection)
        for path in unwanted:
            path.unlink()
    typer.echo(f"Deleted {len(unwanted)} files.")


@app.command()
def forget(
    folder: Annotated[str, typer.Argument(metavar="FOLDER_ID", help="As `log verify` names it.")],
    config: ConfigPath = DEFAULT_CONFIG,
) -> None:
    """Stop expecting the log of a replica that is gone for good."""
    from mcpweir_core.audit import reading

    with (
        options.opened(config, "log.forgotten", folder) as (_, store),
        store.database.transaction() as connection,
    ):
        count = reading.forget(store.audit, folder, connection)
    typer.echo(f"Forgot {count} chains.")


def records_since(config: Path, since: str | None) -> Records:
    from mcpweir.config import Config
    from mcpweir_core.audit import reading

    folder = Config.load(config).audit_folder
    if not folder.is_dir():
        raise OperatorError(f"There is no audit log at {folder}. Run this where the server keeps its own.")
    start = max(0, time.time() - options.span("--since", since)) if since else 0
    earliest = f"{datetime.fromtimestamp(start, UTC):%Y-%m-%dT%H:%M:%S}"
    return (record for record in reading.records(folder) if record["time"] >= earliest)


def history_and_rest(config: Path, since: str | None) -> tuple[Records, Records]:
    """Read the first to its end, and then the second, which has none."""
    from mcpweir.config import Config
    from mcpweir_core.audit.following import POLL_SECONDS, Follower

    follower, earlier = Follower.from_now(Config.load(config).audit_folder), records_since(config, since)
    overlap_from, shown = options.timestamp(time.time() - _OVERLAP_SECONDS), set[str]()

    def history() -> Records:
        for record in earlier:
            if record["time"] > overlap_from:
                shown.add(record["mac"])
            yield record

    def rest() -> Records:
        while True:
            yield from (record for record in follower.new_records() if record["mac"] not in shown)
            time.sleep(POLL_SECONDS)

    return history(), rest()


def _has(record: dict[str, Any], wanted: str | None, *keys: str) -> bool:
    return wanted is None or any(str(record.get(key)).lower() == wanted.lower() for key in keys)


def _line(record: dict[str, Any]) -> str:
    hidden = (*_UNSHOWN, "user") if "name" in record else _UNSHOWN
    details = (f"{key}={_value(value)}" for key, value in record.items() if value and key not in hidden)
    return visible(f"{record['time'][:19]}Z {record['event']} {' '.join(details)}", 2000)


def _value(value: object) -> str:
    text = (
        ",".join(value) if isinstance(value, list) and all(isinstance(each, str) for each in value) else value
    )
    return text if isinstance(text, str) and not _NEEDS_QUOTES.search(text) else json.dumps(text)
