"""Runs the revisions on the application's connection, or for `alembic -x url=URL ...`."""

from alembic import context
from sqlalchemy import Connection, NullPool, create_engine

from jukebox.models import Base


def run(connection: Connection) -> None:
    context.configure(connection, target_metadata=Base.metadata)
    with context.begin_transaction():
        context.run_migrations()


if connection := context.config.attributes.get("connection"):
    run(connection)
elif url := context.get_x_argument(as_dictionary=True).get("url"):
    with create_engine(url, poolclass=NullPool).begin() as connection:
        run(connection)
else:
    raise SystemExit("Name the database: alembic -x url=sqlite:///path/to/jukebox.db ...")
