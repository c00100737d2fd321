"""Database format 3: single sign-on, agents, the token vault and shields."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
