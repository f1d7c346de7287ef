"""Add playlists and their entries."""

import sqlalchemy as sa
from alembic import op

from jukebox.columns import LONGEST_NAME, Exact

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "playlists",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("tenant", Exact(LONGEST_NAME), nullable=False),
        sa.Column("owner", Exact(LONGEST_NAME), nullable=False),
        sa.Column("name", Exact(LONGEST_NAME), nullable=False),
        sa.UniqueConstraint("tenant", "owner", "name"),
    )
    op.create_table(
        "entries",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("playlist_id", sa.Integer, nullable=False, index=True),
        sa.Column("track_id", sa.Integer, nullable=False, index=True),
        sa.ForeignKeyConstraint(["playlist_id"], ["playlists.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["track_id"], ["tracks.id"], ondelete="CASCADE"),
    )


def downgrade() -> None:
    op.drop_table("entries")
    op.drop_table("playlists")
