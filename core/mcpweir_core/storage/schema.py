"""The tables as they are today. Each change here needs a migration. Times are Unix seconds.

A `sealed_` column gives its purpose as a template over its row, by which it moves to a new master key.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

# One row. Its sequence moves with every revocation, key change and client change.
head = Table(
    "head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("sequence", BigInteger, nullable=False),
    Column("sealed_mac_key", LargeBinary, nullable=False, info={"purpose": "mac key"}),
)

revocations = Table(
    "revocations",
    metadata,
    Column("sequence", BigInteger, primary_key=True, autoincrement=False),
    Column("handle", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
)

signing_keys = Table(
    "signing_keys",
    metadata,
    Column("kid", Text, primary_key=True),
    Column("algorithm", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("sealed_key", LargeBinary, nullable=False, info={"purpose": "signing key {kid}"}),
    Column("changed_at", Double, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("password_hash", Text, nullable=False),  # empty for a user of an identity provider
    Column("groups", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("issuer", Text),
    Column("subject", Text),
    Column("vouched_until", Double),
    Column("recheck_at", Double, index=True),
    Column("sealed_provider_token", LargeBinary, info={"purpose": "provider token {id}"}),
    Column("sealed_second_factor", LargeBinary, info={"purpose": "second factor {id}"}),
    Column("second_factor_step", BigInteger),
    Index("ix_users_identity", "issuer", "subject", unique=True),
)

sessions = Table(
    "sessions",
    metadata,
    Column("cookie_hash", Text, primary_key=True),
    Column("user_id", Text, ForeignKey("users.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("auth_time", Double, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
    Column("proof", Text, nullable=False, server_default="password"),
)

# Whose session at an identity provider this is, for a logout that names no user.
provider_sessions = Table(
    "provider_sessions",
    metadata,
    Column("sid_hash", Text, primary_key=True),
    Column("user_id", Text, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

# Browsers that were sent to a provider, and have yet to return.
departures = Table(
    "departures",
    metadata,
    Column("key", Text, primary_key=True),
    Column("next_path", Text, nullable=False),
    Column("is_fresh", Boolean, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

clients = Table(
    "clients",
    metadata,
    Column("id", Text, primary_key=True),
    Column("origin", Text, nullable=False),
    Column("profile", JSON, nullable=False),
    Column("secret_hash", Text),
    Column("used", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, index=True),
)

# The last good copy of each client document that somebody has consented to.
client_documents = Table(
    "client_documents",
    metadata,
    Column("url_hash", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

grants = Table(
    "grants",
    metadata,
    Column("id", Text, primary_key=True),
    Column("user_id", Text, ForeignKey("users.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("client_id", Text, nullable=False, index=True),
    Column("resource", Text, nullable=False, index=True),
    Column("scope", Text, nullable=False),
    Column("auth_time", Double, nullable=False),
    Column("code_hash", Text, nullable=False, unique=True),
    Column("code_challenge", Text, nullable=False),
    Column("redirect_uri", Text),
    Column("nonce", Text),
    Column("redeemed", Boolean, nullable=False),
    Column("client_authenticated", Boolean, nullable=False),
    Column("refresh_hash", Text),
    Column("previous_refresh_hash", Text),
    Column("rotation_salt", Text),
    Column("rotated_at", Double),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
    Column("key_thumbprint", Text),
)

# Requests of the device flow.
devices = Table(
    "devices",
    metadata,
    Column("code_hash", Text, primary_key=True),
    Column("user_code_hash", Text, nullable=False, unique=True),
    Column("client_id", Text, nullable=False),
    Column("resource", Text, nullable=False),
    Column("scope", Text),
    Column("address", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("polled_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

# The token vault. From `retire_at` on, a row serves only to revoke its tokens at their provider.
accounts = Table(
    "accounts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("user_id", Text, nullable=False, index=True),
    Column("resource", Text, nullable=False, index=True),
    Column("terms", Text, nullable=False),
    Column("sealed_tokens", LargeBinary, nullable=False, info={"purpose": "account {id}"}),
    Column("version", Integer, nullable=False),
    Column("leased_until", Double, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("retire_at", Double, nullable=False, index=True),
    Column("attempts", Integer, nullable=False),
)

# What the admin's page shows of decisions. Each replica has an audit log of its own, so this is shared.
decision_counts = Table(
    "decision_counts",
    metadata,
    Column("hour", BigInteger, primary_key=True, autoincrement=False),
    Column("allowed", BigInteger, nullable=False),
    Column("asked", BigInteger, nullable=False),
    Column("denied", BigInteger, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

# One row for each worker.
recent_decisions = Table(
    "recent_decisions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("summaries", JSON, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

# Rate limits and one-time values: anything that is counted for a while, across workers.
counters = Table(
    "counters",
    metadata,
    Column("key", Text, primary_key=True),
    Column("hits", Integer, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

# The last record that each writer of the audit log has synced, and the first that has not been pruned.
audit_heads = Table(
    "audit_heads",
    metadata,
    Column("writer", Text, primary_key=True),
    Column("first_sequence", BigInteger, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("mac", Text, nullable=False),
    Column("folder_id", Text),  # each replica may have a folder of its own
    Column("place", Text),  # its host and path
)

approvals = Table(
    "approvals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("call_hash", Text, nullable=False, index=True),
    Column("user_id", Text, nullable=False, index=True),
    Column("client_id", Text, nullable=False),
    Column("grant_id", Text, nullable=False),
    Column("resource", Text, nullable=False),
    Column("policy_digest", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("needs", JSON, nullable=False),
    Column("sealed_summary", LargeBinary, nullable=False, info={"purpose": "approval {id}"}),
    Column("sealed_arguments", LargeBinary, nullable=False, info={"purpose": "approval arguments {id}"}),
    Column("decided_by", Text),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False, index=True),
)

# What a policy remembers of a caller: the use of a limit, or their data-flow state.
ledger = Table(
    "ledger",
    metadata,
    Column("key", Text, primary_key=True),
    Column("sealed_value", LargeBinary, nullable=False, info={"purpose": "{key}"}),
    Column("expires_at", Double, nullable=False, index=True),
)

# Sessions of clients that speak MCP 2025-11-25 or earlier.
mcp_sessions = Table(
    "mcp_sessions",
    metadata,
    Column("id_hash", Text, primary_key=True),
    Column("user_id", Text, nullable=False, index=True),
    Column("sealed_state", LargeBinary, nullable=False, info={"purpose": "{id_hash}"}),
    Column("expires_at", Double, nullable=False, index=True),
)

# What a session's client told one replica, and another is waiting for.
session_notes = Table(
    "session_notes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("session_hash", Text, nullable=False),
    Column("user_id", Text, nullable=False, index=True),
    Column("sealed_note", LargeBinary, nullable=False, info={"purpose": "session note {id}"}),
    Column("expires_at", Double, nullable=False, index=True),
)

# The one replica that serves a sticky server. With no `held_until`, its disk has the server's state.
server_homes = Table(
    "server_homes",
    metadata,
    Column("server", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("held_until", Double),
)

# Who owns each of a server's handles. `key`, `family` and `parent` are keyed hashes.
handles = Table(
    "handles",
    metadata,
    Column("key", Text, primary_key=True),
    Column("family", Text, index=True),
    Column("parent", Text, index=True),
    Column("server", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("owner_groups", JSON, nullable=False),
    Column("shared_with", JSON, nullable=False),
    Column("state", Text, nullable=False),
    Column("minted_at", Double, nullable=False),
    Column("ends_at", Double),
    Column("expires_at", Double, index=True),
)

# The calls that run or wait under a `one_at_a_time` shield.
turns = Table(
    "turns",
    metadata,
    Column("id", Text, primary_key=True),
    Column("line", Text, nullable=False, index=True),
    Column("position", BigInteger, nullable=False),
    Column("is_write", Boolean, nullable=False),
    Column("expires_at", Double, nullable=False),
)

# The real values behind a user's placeholders, in the batches in which they were found.
placeholders = Table(
    "placeholders",
    metadata,
    Column("id", Text, primary_key=True),
    Column("user_id", Text, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column(
        "sealed_values", LargeBinary, nullable=False, info={"purpose": "placeholders {user_id} {sequence}"}
    ),
    Column("expires_at", Double, nullable=False, index=True),
    Index("ix_placeholders_of_user", "user_id", "sequence"),
)

# The last number of each kind of placeholder. It outlasts the values, since a model may hold their names.
placeholder_numbers = Table(
    "placeholder_numbers",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("sequence", BigInteger, nullable=False),
    Column("numbers", Text, nullable=False),
)
