"""Database format 2: approvals, limits, data flow, MCP sessions and the audit log's heads."""

from functools import partial

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_required = partial(sa.Column, nullable=False)


def upgrade() -> None:
    op.create_table(
        "audit_heads",
        _required("writer", sa.Text, primary_key=True),
        _required("first_sequence", sa.BigInteger),
        _required("sequence", sa.BigInteger),
        _required("mac", sa.Text),
    )
    op.create_table(
        "approvals",
        _required("id", sa.Text, primary_key=True),
        _required("call_hash", sa.Text, index=True),
        _required("user_id", sa.Text, index=True),
        _required("client_id", sa.Text),
        _required("grant_id", sa.Text),
        _required("resource", sa.Text),
        _required("policy_digest", sa.Text),
        _required("status", sa.Text),
        _required("needs", sa.JSON),
        _required("sealed_summary", sa.LargeBinary),
        _required("sealed_arguments", sa.LargeBinary),
        sa.Column("decided_by", sa.Text),
        _required("created_at", sa.Double),
        _required("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "ledger",
        _required("key", sa.Text, primary_key=True),
        _required("sealed_value", sa.LargeBinary),
        _required("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "mcp_sessions",
        _required("id_hash", sa.Text, primary_key=True),
        _required("user_id", sa.Text, index=True),
        _required("sealed_state", sa.LargeBinary),
        _required("expires_at", sa.Double, index=True),
    )
