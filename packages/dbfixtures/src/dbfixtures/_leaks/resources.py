"""What all things that can leak have in common, and two kinds: descriptors and connections."""

import contextlib
import gc
import itertools
import os
import posix
import socket
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, GeneratorType
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from dbfixtures._leaks.internals import cpython
from dbfixtures._leaks.origins import Origin
from dbfixtures._leaks.rules import Rule
from dbfixtures._leaks.system import system
from dbfixtures._run import sockets

serials = itertools.count()

_HAVE_FILENO = ("_io", "select", "multiprocessing.connection", "psycopg2.extensions")


@dataclass(eq=False, slots=True)
class Owner:
    """A test, a fixture or the whole run."""

    title: str
    code: CodeType | None = None
    rules: tuple[Rule, ...] = ()


class Claim(NamedTuple):
    """Where something is being started, and for whom. `Resource` explains the last two."""

    origin: Origin
    owner: Owner | None
    made_in: "Resource | None" = None
    parent: "Resource | None" = None


class Resource:
    kind: str

    def __init__(self) -> None:
        self.origin = Origin()
        self.serial = next(serials)
        self.key: object = self.serial
        self.owner: Owner | None = None
        """None once it has been reported or ignored."""
        self.made_by: Owner | None = None
        self.made_in: Resource | None = None
        """The thread that it has its owner from."""
        self.parent: Resource | None = None
        """The task or thread that started it."""
        self.replaced = False
        """A later record has its descriptor or its pid."""

    def assign(self, claim: Claim) -> None:
        self.origin, self.owner, self.made_in, self.parent = claim
        self.made_by = self.owner

    def ancestors(self) -> Iterator["Resource"]:
        resource = self
        while resource.parent is not None:
            yield (resource := resource.parent)

    @property
    def name(self) -> str:
        raise NotImplementedError

    def is_alive(self) -> bool:
        raise NotImplementedError

    def is_represented_by(self, candidate: object) -> bool:
        """Whether whoever holds `candidate` can release this."""
        return False

    def is_machinery(self) -> bool:
        return self.origin.is_machinery

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Descriptor(Resource):
    def __init__(self, number: int) -> None:
        status = posix.fstat(number)
        super().__init__()
        self.number = number
        self.identity = status.st_dev, status.st_ino
        self.kind = "socket" if stat.S_ISSOCK(status.st_mode) else "file"

    @property
    def name(self) -> str:
        with contextlib.suppress(OSError):
            if self.kind == "socket":
                return " -> ".join(map(_text, sockets.addresses(self.number)))
            return system.path_of(self.number)
        return ""

    def is_alive(self) -> bool:
        try:
            status = posix.fstat(self.number)
        except OSError:
            return False
        return (status.st_dev, status.st_ino) == self.identity

    def is_represented_by(self, candidate: object) -> bool:
        if type(candidate) is GeneratorType:
            # A number could mean anything, except in the context manager that opened the file.
            numbers = (each for each in gc.get_referents(candidate) if type(each) is int)
            opened_it = any(frame.code is candidate.gi_code for frame in self.origin.frames)
            return opened_it and self.number in numbers
        kind = type(candidate)
        with contextlib.suppress(Exception):  # Each has its own way to say that it is closed.
            if kind.__name__ == "PGconn":
                return bool(candidate.socket == self.number)  # type: ignore[attr-defined]
            if kind.__module__.startswith("multiprocessing.popen_"):
                return self.number in cpython.pipes_of(candidate)
            if kind.__module__ in _HAVE_FILENO or issubclass(kind, socket.socket):
                return bool(candidate.fileno() == self.number)  # type: ignore[attr-defined]
        return False


class SqliteConnection(Resource):
    kind = "sqlite"
    name = ":memory:"

    def __init__(self, connection: Any, database: str) -> None:
        super().__init__()
        # A connection is in a reference cycle, so a dropped one lives on until some collection.
        # Holding it makes the verdict the same whenever the collector runs.
        self._connection = connection
        path = unquote(urlsplit(database).path) if database.startswith("file:") else database
        in_memory = path in ("", ":memory:") or "mode=memory" in database.partition("?")[2]
        if not in_memory:
            self.name = real_path(path)

    def is_alive(self) -> bool:
        try:
            self._connection.total_changes  # noqa: B018
        except Exception:
            self._connection = None
        return self._connection is not None

    def is_represented_by(self, candidate: object) -> bool:
        return candidate is self._connection

    def is_machinery(self) -> bool:
        """Django refuses to close a database that is in memory, so no test could."""
        djangos = self.origin.is_within("django.db.backends.sqlite3.base")
        return super().is_machinery() or (djangos and self.name == ":memory:")

    def __str__(self) -> str:
        return f"sqlite connection to {self.name}"


def real_path(path: str) -> str:
    try:
        return os.path.realpath(path)
    except (OSError, ValueError):  # The working directory has been deleted, or it is no path.
        return path


def _text(address: Any) -> str:
    text = f"{address[0]}:{address[1]}" if isinstance(address, tuple) else os.fsdecode(address)
    return text or "unnamed"
