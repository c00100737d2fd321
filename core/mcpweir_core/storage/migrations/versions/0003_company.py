"""Database format 3: single sign-on, agents, the token vault and shields."""

from functools import partial

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_required = partial(sa.Column, nullable=False)


def upgrade() -> None:
    _sign_in()
    _agents()
    _vault()
    _decisions()
    _replicas()
    _shields()
    _placeholders()


def _sign_in() -> None:
    for name, kind in (
        ("issuer", sa.Text()),
        ("subject", sa.Text()),
        ("vouched_until", sa.Double()),
        ("recheck_at", sa.Double()),
        ("sealed_provider_token", sa.LargeBinary()),
        ("sealed_second_factor", sa.LargeBinary()),
        ("second_factor_step", sa.BigInteger()),
    ):
        op.add_column("users", sa.Column(name, kind))
    op.create_index("ix_users_identity", "users", ["issuer", "subject"], unique=True)
    op.create_index("ix_users_recheck_at", "users", ["recheck_at"])
    op.add_column("sessions", _required("proof", sa.Text, server_default="password"))
    op.create_table(
        "provider_sessions",
        _required("sid_hash", sa.Text, primary_key=True),
        _required("user_id", sa.Text),
        _required("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "departures",
        _required("key", sa.Text, primary_key=True),
        _required("next_path", sa.Text),
        _required("is_fresh", sa.Boolean),
        _required("expires_at", sa.Double, index=True),
    )


def _agents() -> None:
    op.add_column("grants", sa.Column("key_thumbprint", sa.Text))
    op.create_table(
        "devices",
        _required("code_hash", sa.Text, primary_key=True),
        _required("user_code_hash", sa.Text, unique=True),
        _required("client_id", sa.Text),
        _required("resource", sa.Text),
        sa.Column("scope", sa.Text),
        _required("address", sa.Text),
        _required("status", sa.Text),
        _required("polled_at", sa.Double),
        _required("expires_at", sa.Double, index=True),
    )


def _vault() -> None:
    op.create_table(
        "accounts",
        _required("id", sa.Text, primary_key=True),
        _required("user_id", sa.Text, index=True),
        _required("resource", sa.Text, index=True),
        _required("terms", sa.Text),
        _required("sealed_tokens", sa.LargeBinary),
        _required("version", sa.Integer),
        _required("leased_until", sa.Double),
        _required("created_at", sa.Double),
        _required("retire_at", sa.Double, index=True),
        _required("attempts", sa.Integer),
    )


def _decisions() -> None:
    op.create_table(
        "decision_counts",
        _required("hour", sa.BigInteger, primary_key=True, autoincrement=False),
        _required("allowed", sa.BigInteger),
        _required("asked", sa.BigInteger),
        _required("denied", sa.BigInteger),
        _required("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "recent_decisions",
        _required("id", sa.Text, primary_key=True),
        _required("summaries", sa.JSON),
        _required("expires_at", sa.Double, index=True),
    )


def _replicas() -> None:
    op.add_column("audit_heads", sa.Column("folder_id", sa.Text))
    op.add_column("audit_heads", sa.Column("place", sa.Text))
    op.create_table(
        "session_notes",
        _required("id", sa.Text, primary_key=True),
        _required("session_hash", sa.Text),
        _required("user_id", sa.Text, index=True),
        _required("sealed_note", sa.LargeBinary),
        _required("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "server_homes",
        _required("server", sa.Text, primary_key=True),
        _required("holder", sa.Text),
        _required("host", sa.Text),
        sa.Column("held_until", sa.Double),
    )


def _shields() -> None:
    op.create_table(
        "handles",
        _required("key", sa.Text, primary_key=True),
        sa.Column("family", sa.Text, index=True),
        sa.Column("parent", sa.Text, index=True),
        _required("server", sa.Text),
        _required("kind", sa.Text),
        _required("owner", sa.Text),
        _required("owner_groups", sa.JSON),
        _required("shared_with", sa.JSON),
        _required("state", sa.Text),
        _required("minted_at", sa.Double),
        sa.Column("ends_at", sa.Double),
        sa.Column("expires_at", sa.Double, index=True),
    )
    op.create_table(
        "turns",
        _required("id", sa.Text, primary_key=True),
        _required("line", sa.Text, index=True),
        _required("position", sa.BigInteger),
        _required("is_write", sa.Boolean),
        _required("expires_at", sa.Double),
    )


def _placeholders() -> None:
    op.create_table(
        "placeholders",
        _required("id", sa.Text, primary_key=True),
        _required("user_id", sa.Text),
        _required("sequence", sa.BigInteger),
        _required("sealed_values", sa.LargeBinary),
        _required("expires_at", sa.Double, index=True),
    )
    op.create_index("ix_placeholders_of_user", "placeholders", ["user_id", "sequence"])
    op.create_table(
        "placeholder_numbers",
        _required("user_id", sa.Text, primary_key=True),
        _required("sequence", sa.BigInteger),
        _required("numbers", sa.Text),
    )
