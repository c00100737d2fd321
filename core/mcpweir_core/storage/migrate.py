"""Bring a database to the current format."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from mcpweir_core.errors import OperatorError

_ADVISORY_LOCK = int.from_bytes(b"mcpweir")


def migrate(connection: Connection) -> None:
    """Call within a transaction: processes that start together then take turns until it ends."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")  # another process may be migrating
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '1min'")
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in known:
        raise OperatorError(
            f"The database has format {current!r}, which this release does not know. "
            "Upgrade mcpweir, or give it a database of its own."
        )
    command.upgrade(config, "head")
