"""Making an app's pools replace the connections that must not outlast a reset.

No library is imported here: one that the app has not loaded has no connections.

Pools cannot be listed, and an async one may be touched only in its own event loop. So each
connection is judged as it is next checked out. A journal lists the resets, and a connection
remembers how long that list was when it was last known to be good.

An app's Python child loads these files too, so their imports are relative or of the standard
library.
"""

from ..imports import after_import
from . import django, journal, sqlalchemy
from .internals import drivers


def renew(database_name: str) -> None:
    """See to it that the next query on this database gets a new connection."""
    journal.spoil_all(database_name)
    django.close(database_name)


def watch() -> None:
    """Listen to every pool of these libraries, now or as soon as they are imported."""
    after_import("sqlalchemy", sqlalchemy.listen)
    after_import("psycopg_pool", drivers.listen_to_psycopg_pool)
    after_import("asyncpg.pool", drivers.listen_to_asyncpg)
    after_import("aiomysql.pool", drivers.listen_to_aiomysql)
    after_import("asyncmy.pool", drivers.listen_to_asyncmy)
