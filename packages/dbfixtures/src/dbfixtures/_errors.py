"""The errors of our own. A builder's error is raised as it is, and a failed check asserts."""


class DbfixturesError(Exception):
    """The base of every error that dbfixtures defines."""


class GoldenError(DbfixturesError, RuntimeError):
    """A golden is declared wrongly, or what its builder left cannot be trusted."""


class DatabaseError(DbfixturesError, RuntimeError):
    """A database or its server is missing, busy or not what it should be."""


class FixtureFileError(DbfixturesError, ValueError):
    """A fixture file is missing, is not YAML, or does not fit the type asked for."""
