from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.exc import DatabaseError

import dbfixtures
from jukebox.database import open_database
from jukebox.models import Base
from jukebox.testing import GOLDENS


@pytest.fixture
def database(engine):
    with GOLDENS[engine, "head"].clone() as clone:
        yield clone


@pytest.fixture
def old_database(engine):
    with GOLDENS[engine, "0001"].clone() as clone:
        yield clone


def differences_from_models(url):
    with open_database(url) as db, db.connect() as connection:
        return compare_metadata(MigrationContext.configure(connection), Base.metadata)


def downgrade(connection, revision):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "jukebox:migrations")
    command.downgrade(config, revision)


def test_the_migrations_match_the_models(database):
    assert differences_from_models(database.sqlalchemy_url()) == []


def test_opening_a_current_database_writes_nothing(database):
    with dbfixtures.unchanged(database), open_database(database.sqlalchemy_url()):
        pass


def test_every_migration_can_be_undone(database):
    with open_database(database.sqlalchemy_url()) as db, db.begin() as connection:
        downgrade(connection, "base")
    assert dbfixtures.tables(database) == ["alembic_version"]


@pytest.mark.dbfixtures_migration
def test_an_older_database_is_upgraded_and_keeps_its_tracks(old_database):
    with dbfixtures.rows_kept(old_database), open_database(old_database.sqlalchemy_url()):
        pass
    assert "playlists" in dbfixtures.tables(old_database)


@pytest.mark.dbfixtures_migration
@pytest.mark.parametrize("engine", ["sqlite", "postgres"], indirect=True)  # MySQL commits all DDL.
def test_a_failed_migration_changes_nothing(old_database):
    url = old_database.sqlalchemy_url()
    with create_engine(url, poolclass=NullPool).begin() as connection:
        connection.execute(text("CREATE TABLE entries (in_the_way INTEGER)"))

    with (
        dbfixtures.unchanged(old_database),
        pytest.raises(DatabaseError, match="already exists"),
        open_database(url),
    ):
        pass


def test_several_threads_can_open_databases_at_once(tmp_path):
    urls = [f"sqlite:///{tmp_path}/{n}.db" for n in range(8)]
    with ThreadPoolExecutor(len(urls)) as pool:
        assert list(pool.map(differences_from_models, urls)) == [[]] * len(urls)
