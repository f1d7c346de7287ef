"""The errors of our own. A builder's error is raised as it is, and a failed check asserts."""


class DbfixturesError(Exception):
    """The base of every error that dbfixtures defines."""


class GoldenError(DbfixturesError, RuntimeError):
    """A golden is declared wrongly, or what its builder left cannot be trusted."""


class DatabaseError(DbfixturesError, RuntimeError):
    """A database or its server is missing, busy or not what it should be."""


class FixtureFileError(DbfixturesError, ValueError):
    """A fixture file is missing, is not YAML, or does not fit the type asked for."""


def never_connected(golden: str) -> GoldenError:
    return GoldenError(
        f"the builder of {golden!r} never connected to the database at the URL that it "
        "was given. That usually means that the migrations went to another database, such as "
        "the one in the application's settings or in alembic.ini. Pass the URL on to them. "
        "If the builder is meant to add nothing, have it connect once."
    )
