"""Make a restored database and the audit log agree, so that `log verify` shows only later tampering."""

from pathlib import Path

from sqlalchemy import Connection, delete, select, update

from mcpweir_core.audit import chain
from mcpweir_core.audit.reading import in_other_folders
from mcpweir_core.audit.writer import AuditLog
from mcpweir_core.storage.schema import audit_heads


def forget_what_is_gone(log: AuditLog, connection: Connection) -> int:
    """Files that were pruned after the backup, or lost with the disk. Return how many records they held."""
    heads = {row.writer: row for row in connection.execute(select(audit_heads))}
    written, gone = chain.segments_by_writer(log.folder), 0
    elsewhere = in_other_folders(log, heads, written.keys())
    for head in (each for writer, each in heads.items() if writer not in elsewhere):
        is_its_head = audit_heads.c.writer == head.writer
        if head.writer not in written:
            gone += head.sequence + 1 - head.first_sequence
            connection.execute(delete(audit_heads).where(is_its_head))
        elif (first := written[head.writer][0].first_sequence) > head.first_sequence:
            gone += first - head.first_sequence
            connection.execute(update(audit_heads).where(is_its_head).values(first_sequence=first))
    return gone


def set_aside_foreign_chains(log: AuditLog, connection: Connection) -> list[Path]:
    """Those of another database, such as the empty one that a server made before the restore."""
    known, moved = set(connection.scalars(select(audit_heads.c.writer))), []
    for writer, segments in chain.segments_by_writer(log.folder).items():
        if writer in known or segments[0].first_sequence != 1:
            continue
        with segments[0].path.open("rb") as lines:
            is_ours = chain.follow(log.key, b"", lines.readline()) is not None
        for segment in () if is_ours else segments:
            (aside := log.folder / "before-restore").mkdir(mode=0o700, exist_ok=True)
            moved.append(segment.path.rename(aside / segment.path.name))
    return moved
