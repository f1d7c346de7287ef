"""The two errors of our own. A builder's error is raised as it is, and a proof asserts."""


class GoldenError(RuntimeError):
    """A golden is declared wrongly, or what its builder left cannot be trusted."""


class DatabaseError(RuntimeError):
    """A database or its server is missing, busy or not what it should be."""
