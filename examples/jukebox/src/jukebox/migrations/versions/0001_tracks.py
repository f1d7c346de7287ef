"""Add tracks."""

import sqlalchemy as sa
from alembic import op

from jukebox.columns import LONGEST_PATH, LONGEST_TAG, Exact

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "tracks",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("path", Exact(LONGEST_PATH), nullable=False, unique=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("mtime_ns", sa.BigInteger, nullable=False),
        sa.Column("title", Exact(LONGEST_TAG), nullable=False),
        sa.Column("artist", Exact(LONGEST_TAG)),
        sa.Column("album", Exact(LONGEST_TAG)),
        sa.Column("disc", sa.Integer),
        sa.Column("number", sa.Integer),
        sa.Column("seconds", sa.Double, nullable=False),
    )


def downgrade() -> None:
    op.drop_table("tracks")
