"""Read, verify and prune what the writers left."""

import contextlib
import heapq
import os
from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jiter
from sqlalchemy import Connection, Row, delete, select, update

from mcpweir_core.audit import chain
from mcpweir_core.audit.chain import Segment
from mcpweir_core.audit.writer import AuditLog
from mcpweir_core.durations import DAY
from mcpweir_core.errors import OperatorError
from mcpweir_core.storage.schema import audit_heads

Record = dict[str, Any]


@dataclass
class Verification:
    chains: int = 0
    records: int = 0
    problems: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def records(folder: Path) -> Iterator[Record]:
    """The records of all writers, oldest first. This does not verify them."""
    upcoming = sorted(chain.segments_by_writer(folder).items(), reverse=True)  # a name starts with its time
    heap: list[tuple[str, str, Record, Iterator[Record]]] = []

    def advance(writer: str, rest: Iterator[Record]) -> None:
        if record := next(rest, None):
            heapq.heappush(heap, (record["time"], writer, record, rest))

    # A chain is opened only when its turn comes, since there can be more of them than file descriptors.
    while heap or upcoming:
        now = heap[0][0].replace("-", "").replace(":", "")[:15] if heap else ""
        if upcoming and (not heap or upcoming[-1][0][:15] <= now):
            writer, segments = upcoming.pop()
            advance(writer, _parsed(segments))
        else:
            _, writer, record, rest = heapq.heappop(heap)
            yield record
            advance(writer, rest)


def verify(log: AuditLog, connection: Connection) -> Verification:
    # Heads first: a running writer's files are then at or past its head.
    heads = {row.writer: row for row in connection.execute(select(audit_heads))}
    written, outcome = chain.segments_by_writer(log.folder), Verification()
    elsewhere = in_other_folders(log, heads, written.keys())
    for writer in sorted((heads.keys() | written.keys()) - elsewhere.keys()):
        outcome.chains += 1
        if writer not in heads:
            outcome.skipped.append(f"{writer}: has no checkpoint, so a truncation would not show.")
        if problem := _verify_chain(writer, written.get(writer, []), heads.get(writer), log.key, outcome):
            outcome.problems.append(problem)
    places = {head.folder_id: head.place for _, head in sorted(elsewhere.items())}  # the latest of each
    for folder_id, count in Counter(head.folder_id for head in elsewhere.values()).items():
        where = f"folder {folder_id}, at {places[folder_id]}"
        outcome.skipped.append(f"{count} chains in {where}. Verify there too.")
    return outcome


def forget(log: AuditLog, folder_id: str, connection: Connection) -> int:
    """Stop expecting the chains of a replica that is gone. Return how many there were."""
    heads = {row.writer: row for row in connection.execute(select(audit_heads))}
    elsewhere = in_other_folders(log, heads, chain.segments_by_writer(log.folder).keys())
    if all(head.folder_id != folder_id for head in elsewhere.values()):
        raise OperatorError(f"{folder_id!r} is no other replica's folder. `mcpweir log verify` names those.")
    return connection.execute(delete(audit_heads).where(audit_heads.c.folder_id == folder_id)).rowcount


def in_other_folders(log: AuditLog, heads: dict[str, Row[Any]], present: Set[str]) -> dict[str, Row[Any]]:
    """A folder is this one if it has its id, was at its place, or has any chain here.

    So no deletion, not even that of the file with the id, makes a chain pass for another replica's.
    """
    own = {None, log.folder_id}
    own |= {head.folder_id for writer, head in heads.items() if writer in present or head.place == log.place}
    return {writer: head for writer, head in heads.items() if head.folder_id not in own}


def prune(folder: Path, before: float, connection: Connection) -> list[Path]:
    """Note that each chain starts later, and return the files to delete once that is committed."""
    # A file is written for a day from its first record. That time is under the MAC, as a file's own is not.
    latest_start = f"{datetime.fromtimestamp(max(0, before - DAY), UTC):%Y-%m-%dT%H:%M:%S}"
    unwanted = []
    for writer, segments in chain.segments_by_writer(folder).items():
        kept = next((at for at, each in enumerate(segments) if _start_of(each) >= latest_start), None)
        unwanted += [segment.path for segment in segments[:kept]]
        is_its_head = audit_heads.c.writer == writer
        if kept is None:
            connection.execute(delete(audit_heads).where(is_its_head))
        elif kept:
            first = segments[kept].first_sequence
            connection.execute(update(audit_heads).where(is_its_head).values(first_sequence=first))
    return unwanted


def _start_of(segment: Segment) -> str:
    with _opened(segment.path) as lines:
        return str((record_in(next(lines, b"")) or {}).get("time", "9999"))


def _verify_chain(
    writer: str, segments: list[Segment], head: Row[Any] | None, key: bytes, outcome: Verification
) -> str | None:
    sequence, mac = (head.first_sequence if head else segments[0].first_sequence) - 1, b""
    checkpoint = head.sequence if head else 0
    for segment in segments:
        if segment.first_sequence <= sequence:
            return f"{segment.path}: does not belong to its chain, or was left over by `log prune`."
        if segment.first_sequence > sequence + 1:
            return f"{segment.path}: the records from {sequence + 1} on, before this file, are missing."
        with _opened(segment.path) as lines:
            for number, line in enumerate(lines, 1):
                if not line.endswith(b"\n") and sequence >= checkpoint:
                    outcome.skipped.append(f"{segment.path}:{number}: is unfinished.")
                    break
                if number == 1:
                    header = record_in(line) or {}
                    expected = {
                        "version": chain.FORMAT_VERSION,
                        "writer": writer,
                        "seq": segment.first_sequence,
                    }
                    if any(header.get(name) != value for name, value in expected.items()):
                        return f"{segment.path}:1: was changed or renamed, or is from a later release."
                    mac = (
                        mac or ascii(header.get("previous")).strip("'").encode()
                    )  # what came before was pruned
                following = chain.follow(key, mac, line)
                if following is None:
                    return f"{segment.path}:{number}: was changed, added or moved, or follows a removed line."
                sequence, mac = sequence + 1, following
                outcome.records += 1
                if head and sequence == checkpoint and mac.decode() != head.mac:
                    return f"{segment.path}:{number}: is not the record that the database has noted."
    if sequence < checkpoint:
        return f"{writer}: records {sequence + 1} to {checkpoint} are missing."
    return None


def _parsed(segments: list[Segment]) -> Iterator[Record]:
    for segment in segments:
        with _opened(segment.path) as lines:
            for number, line in enumerate(lines, 1):
                if not line.endswith(b"\n"):
                    break  # it is being written
                record = record_in(line)
                if record is None:
                    raise OperatorError(
                        f"{segment.path}:{number}: is not a record. Run `mcpweir log verify`."
                    )
                if record["event"] == chain.HEADER_EVENT:
                    _check_version(segment.path, record)
                else:
                    yield record


def record_in(line: bytes) -> Record | None:
    with contextlib.suppress(ValueError):
        record = jiter.from_json(line)
        if isinstance(record, dict) and all(isinstance(record.get(key), str) for key in ("time", "event")):
            return record
    return None


def _check_version(path: Path, header: Record) -> None:
    if isinstance(version := header.get("version"), int) and version > chain.FORMAT_VERSION:
        raise OperatorError(f"{path}: has format {version}, which this release does not know.")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Iterator[bytes]]:
    if not os.access(path, os.R_OK):
        raise OperatorError(f"{path}: cannot be read.")
    with path.open("rb") as stream:
        yield stream
