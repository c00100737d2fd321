"""Database format 1: the authorization server."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: Any, *rest: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *rest, nullable=False, **options)


def upgrade() -> None:
    op.create_table(
        "head",
        _required("id", sa.Integer, primary_key=True, autoincrement=False),
        _required("sequence", sa.BigInteger),
        _required("sealed_mac_key", sa.LargeBinary),
    )
    op.create_table(
        "revocations",
        _required("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        _required("handle", sa.Text),
        _required("expires_at", sa.BigInteger, index=True),
    )
    op.create_table(
        "signing_keys",
        _required("kid", sa.Text, primary_key=True),
        _required("algorithm", sa.Text),
        _required("state", sa.Text),
        _required("sealed_key", sa.LargeBinary),
        _required("changed_at", sa.Double),
    )
    op.create_table(
        "users",
        _required("id", sa.Text, primary_key=True),
        _required("name", sa.Text, unique=True),
        _required("password_hash", sa.Text),
        _required("groups", sa.JSON),
        _required("created_at", sa.Double),
    )
    op.create_table(
        "sessions",
        _required("cookie_hash", sa.Text, primary_key=True),
        _required("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE"), index=True),
        _required("auth_time", sa.Double),
        _required("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "clients",
        _required("id", sa.Text, primary_key=True),
        _required("origin", sa.Text),
        _required("profile", sa.JSON),
        sa.Column("secret_hash", sa.Text),
        _required("used", sa.Boolean),
        _required("created_at", sa.Double),
        sa.Column("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "client_documents",
        _required("url_hash", sa.Text, primary_key=True),
        _required("body", sa.LargeBinary),
        _required("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "grants",
        _required("id", sa.Text, primary_key=True),
        _required("user_id", sa.Text, sa.ForeignKey("users.id", ondelete="CASCADE"), index=True),
        _required("client_id", sa.Text, index=True),
        _required("resource", sa.Text, index=True),
        _required("scope", sa.Text),
        _required("auth_time", sa.Double),
        _required("code_hash", sa.Text, unique=True),
        _required("code_challenge", sa.Text),
        sa.Column("redirect_uri", sa.Text),
        sa.Column("nonce", sa.Text),
        _required("redeemed", sa.Boolean),
        _required("client_authenticated", sa.Boolean),
        sa.Column("refresh_hash", sa.Text),
        sa.Column("previous_refresh_hash", sa.Text),
        sa.Column("rotation_salt", sa.Text),
        sa.Column("rotated_at", sa.Double),
        _required("created_at", sa.Double),
        _required("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "counters",
        _required("key", sa.Text, primary_key=True),
        _required("hits", sa.Integer),
        _required("expires_at", sa.Double, index=True),
    )
