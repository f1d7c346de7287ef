"""Hearing that an app reaches past SQLAlchemy for the driver, where no event tells what it runs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

_WAYS_TO_THE_DRIVER = {"cursor", "execute", "connection", "dbapi_connection", "driver_connection"}


def when_bypassed(sqlalchemy: Any, callback: Callable[[Any], object]) -> None:
    """Call it with the `info` of the pooled connection, as from `engine.raw_connection()`."""

    def get(proxy: Any, name: str) -> Any:
        if name in _WAYS_TO_THE_DRIVER:
            caller = str(sys._getframe(1).f_globals.get("__name__"))
            if not caller.startswith("sqlalchemy.") and proxy._connection_record is not None:
                callback(proxy.info)
        return object.__getattribute__(proxy, name)

    sqlalchemy.pool.base._ConnectionFairy.__getattribute__ = get
