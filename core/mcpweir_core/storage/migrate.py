"""Bring a database to the current format."""

from pathlib import Path

from sqlalchemy import Connection, func, inspect, select

from mcpweir_core.errors import OperatorError

_ADVISORY_LOCK = int.from_bytes(b"mcpweir")
_SCRIPTS = Path(__file__).with_name("migrations")


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def migrate(connection: Connection, revision: str | None = None) -> None:
    """Call within a transaction: processes that start together then take turns until it ends."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")  # another process may be migrating
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '1min'")
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    known = sorted(path.name[:4] for path in _SCRIPTS.glob("versions/*.py"))
    if revision is not None and revision not in known:
        raise OperatorError(f"The backup has format {revision!r}, which needs a later release of mcpweir.")
    current = revision_of(connection)
    if current is not None and current not in known:
        raise OperatorError(
            f"The database has format {current!r}, which this release does not know. "
            "Upgrade mcpweir, or give it a database of its own."
        )
    if current != known[-1]:
        _upgrade(connection, revision or known[-1])


def _upgrade(connection: Connection, revision: str) -> None:
    # Alembic is slow to load, and seldom needed.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_SCRIPTS).replace("%", "%%"))
    command.upgrade(config, revision)
