"""Add the albums' covers."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "covers",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("artist", sa.String, nullable=False),
        sa.Column("album", sa.String, nullable=False),
        sa.Column("media_type", sa.String, nullable=False),
        sa.Column("image", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("artist", "album"),
    )


def downgrade() -> None:
    op.drop_table("covers")
