"""Add the albums' covers."""

import sqlalchemy as sa
from alembic import op

from jukebox.columns import LONGEST_NAME, LONGEST_TAG, Exact, Picture

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "covers",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("artist", Exact(LONGEST_TAG), nullable=False),
        sa.Column("album", Exact(LONGEST_TAG), nullable=False),
        sa.Column("media_type", Exact(LONGEST_NAME), nullable=False),
        sa.Column("image", Picture, nullable=False),
        sa.UniqueConstraint("artist", "album"),
    )


def downgrade() -> None:
    op.drop_table("covers")
