"""PostgreSQL goldens and clones. Nothing here is imported until one is asked for."""

from dbfixtures._errors import DatabaseError

try:
    import psycopg  # noqa: F401
except ImportError as error:
    raise DatabaseError(
        "PostgreSQL needs psycopg 3, which the extra 'postgres' brings: "
        "pip install 'psycopg[binary]'"
    ) from error
