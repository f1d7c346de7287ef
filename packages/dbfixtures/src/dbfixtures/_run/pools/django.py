"""Closing Django's connections to a database in every thread, and its pools."""

from __future__ import annotations

import gc
import sys
import weakref
from typing import Any

from ..loops import running_loop

_VENDORS = ("postgresql", "mysql")

_django_connections: weakref.WeakSet[Any] | None = None


def close(database_name: str) -> None:
    if not any(f"django.db.backends.{name}.base" in sys.modules for name in _VENDORS):
        return
    if running_loop() is None:
        _close(database_name)
    else:  # Django refuses to close a connection in a thread that runs an event loop.
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1, "dbfixtures") as thread:
            thread.submit(_close, database_name).result()


def _close(name: str) -> None:
    handler = sys.modules["django.db"].connections
    if sys.modules["django.conf"].settings.configured:
        # A pool outlives the threads that used it.
        aliases = [alias for alias in handler if handler.settings[alias]["NAME"] == name]
        known = [*map(handler.create_connection, aliases), *_connections_of_all_threads()]
    else:
        known = list(_connections_of_all_threads())
    ours = [each for each in known if each.settings_dict["NAME"] == name]
    ours = [each for each in ours if each.vendor in _VENDORS]
    for connection in ours:
        if connection.settings_dict["OPTIONS"].get("pool"):
            connection.close_pool()  # First, or it would try to mend what it is given back.
    for connection in ours:
        connection.inc_thread_sharing()
        try:
            connection.close()
        finally:
            connection.dec_thread_sharing()


def _connections_of_all_threads() -> weakref.WeakSet[Any]:
    """Django lists only this thread's. Search for the others once, and then hear of new ones."""
    global _django_connections
    if _django_connections is None:
        kind = sys.modules["django.db.backends.base.base"].BaseDatabaseWrapper
        found = weakref.WeakSet(each for each in gc.get_objects() if issubclass(type(each), kind))

        def created(connection: Any, **_: object) -> None:
            if isinstance(connection, kind):
                found.add(connection)

        sys.modules["django.db.backends.signals"].connection_created.connect(created, weak=False)
        _django_connections = found
    return _django_connections
