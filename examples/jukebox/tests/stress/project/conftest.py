"""A user's project with all five tools in it. The stress tests copy it, and run it as a whole."""

import pytest
from stages import reach

import dbfixtures
from jukebox.covers import CoverConfig
from jukebox.database import open_database
from jukebox.stack import Config, app


@dbfixtures.sqlite_golden(inputs=__file__)
def lite(path):
    with open_database(f"sqlite:///{path}"):
        reach("sqlite golden")


@dbfixtures.postgres_golden(inputs=__file__)
def postgres(url):
    with open_database(url.replace(":", "+psycopg:", 1)):
        reach("postgres golden")


@pytest.fixture(params=["postgres", "sqlite"])
def database(request):
    with (postgres if request.param == "postgres" else lite).clone() as clone:
        yield clone


stack = app.fixture(
    config=lambda database, socks_proxy: Config(
        database_url=database.sqlalchemy_url(),
        covers=CoverConfig("http://covers.test/front", socks_proxy.url),
    )
)
