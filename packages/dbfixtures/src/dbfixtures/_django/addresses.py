"""Pointing Django's aliases at other databases, and ending the connections that they have."""

import contextlib
import os
import re
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from dbfixtures._django.aliases import Group
from dbfixtures._engines.table import place_of

NOWHERE = "/dev/null/not-set-up-by-dbfixtures"
"""No database file and no server's socket can be at this path."""

KEYS = ("NAME", "HOST", "PORT", "USER", "PASSWORD")
# The options with which a driver finds the project's server and logs in to it.
_OF_THE_SERVER = re.compile(
    r"host|hostaddr|port|dbname|database|user|password|passfile|service|ssl\w*|gss\w*|krb\w*"
    r"|require\w*|channel_binding|target_session_attrs|load_balance_hosts|oauth\w*|scram\w*"
    r"|read_default_\w+|unix_socket|db|passwd|auth_plugin|server_public_key\w*"
)

connected: "weakref.WeakSet[Any]" = weakref.WeakSet()
"""Django's connections in every thread."""
in_memory: set[str] = set()
"""The files that stand in for databases which Django would have kept in memory."""


def own_options(settings: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in settings["OPTIONS"].items() if not _OF_THE_SERVER.fullmatch(k)}


def point(group: Group, address: Path | str | None, *, pooled: bool = True) -> None:
    """Change the settings in place, as the connections of all threads share them."""
    changes: dict[str, Any] = {"NAME": NOWHERE, "HOST": NOWHERE}
    parameters: Mapping[str, Any] = {}
    if isinstance(address, Path):
        changes = {"NAME": os.fspath(address)}
        in_memory.update([changes["NAME"]] if group.in_memory else [])
    elif address is not None:
        parts, parameters, _ = place_of(address)
        changes = {key: parts.get(key.lower(), "") for key in KEYS}
        if "unix_socket" in parameters:  # mysqlclient takes a socket only in place of a host.
            changes["HOST"] = parameters["unix_socket"]
    for alias in group.aliases:
        options = {**own_options(group.settings[alias]), **parameters}
        if not pooled:
            options.pop("pool", None)
        for settings in (connections.settings[alias], connections[alias].settings_dict):
            settings.update(changes, OPTIONS=options)


def point_back(group: Group) -> None:
    for alias in group.aliases:
        connections[alias].settings_dict.update(group.settings[alias])


def disconnect(group: Group) -> None:
    """Close this thread's connections, and the pools."""
    for alias in group.aliases:
        close(connections[alias])
        if pool := getattr(connections[alias], "_connection_pools", {}).pop(alias, None):
            pool.close()


def in_all_threads(group: Group) -> list[Any]:
    return [each for each in list(connected) if each.alias in group.aliases and each.connection]


def disconnect_all(group: Group) -> None:
    """Also close those of other threads, such as asgiref's, which would stay open and broken."""
    for connection in in_all_threads(group):
        close(connection)
    disconnect(group)


def close(connection: Any) -> None:
    if connection.connection is not None:
        connection.inc_thread_sharing()
        try:
            with contextlib.suppress(Error):  # The server may have ended it.
                BaseDatabaseWrapper.close(connection)  # SQLite's own spares a database in memory.
        finally:
            connection.dec_thread_sharing()
            connection.connection = None
