"""A private server whose one database another tool runs an app on, saves, restores and watches."""

from dbfixtures._engines.postgres import address  # noqa: F401  It says so if psycopg is missing.
