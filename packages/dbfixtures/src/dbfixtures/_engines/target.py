"""Telling which database a caller means: a clone, a path or a URL."""

import os
import re
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from dbfixtures._engines.database import Database, ServerDatabase, SqliteDatabase
from dbfixtures._engines.table import kind
from dbfixtures._errors import DatabaseError

Target: TypeAlias = Database | str | os.PathLike[str]

_URL = re.compile(r"(?P<engine>[a-z][a-z0-9]*)(\+\w+)?://(?P<rest>.*)", re.DOTALL)


def locate(target: Target) -> Path | str:
    """Return a SQLite database's path, or another database's URL without SQLAlchemy's driver."""
    if isinstance(target, SqliteDatabase):
        return target.path
    if isinstance(target, ServerDatabase):
        return target.as_owner().url  # The application's role may not see every row.
    if not isinstance(target, str | os.PathLike):
        raise TypeError(f"expected a clone, a path or a URL, not a {type(target).__name__}")
    if not isinstance(target, str) or not (url := _URL.fullmatch(target)):
        return Path(target)
    if kind(url["engine"]).name != "sqlite":
        return f"{url['engine']}://{url['rest']}"
    if not url["rest"].startswith("/") or url["rest"] in ("/", "/:memory:"):
        raise DatabaseError(f"{target!r} names no file; the form is sqlite:///<path>")
    # Our own URLs hold the path as it is. SQLAlchemy's may be quoted, and may have a query.
    literal = Path(url["rest"][1:])
    return literal if literal.exists() else Path(unquote(url["rest"][1:].partition("?")[0]))


def sqlite_path(target: Target) -> Path:
    if not isinstance(path := locate(target), Path):
        raise DatabaseError("this works on a SQLite database's files, and one on a server has none")
    return path
