from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, inspect, text
from sqlalchemy.exc import OperationalError

from jukebox.database import open_database
from jukebox.models import Base


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/jukebox.db"


def differences_from_models(url):
    with open_database(url) as db, db.connect() as connection:
        return compare_metadata(MigrationContext.configure(connection), Base.metadata)


def downgrade(connection, revision):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "jukebox:migrations")
    command.downgrade(config, revision)


def test_the_migrations_match_the_models(url):
    assert differences_from_models(url) == []


def test_every_migration_can_be_undone(url):
    with open_database(url) as db, db.begin() as connection:
        downgrade(connection, "base")
        assert inspect(connection).get_table_names() == ["alembic_version"]


def test_an_older_database_is_upgraded_and_keeps_its_tracks(url):
    with open_database(url) as db, db.begin() as connection:
        downgrade(connection, "0001")
        connection.execute(
            text(
                "INSERT INTO tracks (path, size, mtime_ns, title, seconds)"
                " VALUES ('old.wav', 1, 1, 'Old', 1)"
            )
        )

    with open_database(url) as db, db.connect() as connection:
        assert inspect(connection).has_table("playlists")
        assert connection.scalars(text("SELECT title FROM tracks")).all() == ["Old"]


def test_a_failed_migration_changes_nothing(url):
    bare = create_engine(url, poolclass=NullPool)
    with bare.begin() as connection:
        connection.execute(text("CREATE TABLE entries (in_the_way INTEGER)"))

    with pytest.raises(OperationalError, match="already exists"), open_database(url):
        pass

    assert inspect(bare).get_table_names() == ["entries"]


def test_several_threads_can_open_databases_at_once(tmp_path):
    urls = [f"sqlite:///{tmp_path}/{n}.db" for n in range(8)]
    with ThreadPoolExecutor(len(urls)) as pool:
        assert list(pool.map(differences_from_models, urls)) == [[]] * len(urls)
