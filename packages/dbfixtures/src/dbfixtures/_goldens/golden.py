"""A golden database, as its user holds it."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, Generic, Literal, TypeAlias

from dbfixtures._engines.interface import D_co
from dbfixtures._goldens.declaration import Declaration
from dbfixtures._goldens.store import AcceptanceStore

__tracebackhide__ = True  # pytest then shows the builder's own frames.

Scope: TypeAlias = Literal["function", "class", "module", "package", "session"]


class Golden(Generic[D_co]):
    """A database that is built once. A decorator such as `sqlite_golden` declares one."""

    def __init__(self, declaration: Declaration[D_co]) -> None:
        self.name = declaration.name
        self._declaration = declaration

    @contextlib.contextmanager
    def clone(self, *, keep_in: str | os.PathLike[str] | None = None) -> Iterator[D_co]:
        """Give a private copy. If the block raises, the copy is kept and the error says where.

        With ``keep_in``, the copy is persistent: it lives in that folder. The first use fills the
        folder from the golden, and each later use opens the data as it was left. Only ``reset()``
        replaces that data.
        """
        if keep_in is None:
            with self._declaration.lend() as clone:
                yield clone.database
        else:
            with self._declaration.open_in(keep_in) as database:
                yield database

    def fixture(self, *, scope: Scope = "function") -> Any:
        """Return a pytest fixture that gives a clone, to be assigned in conftest.py."""
        import pytest

        def database() -> Iterator[D_co]:
            """A private copy of a golden database."""
            with self.clone() as clone:
                yield clone

        return pytest.fixture(database, scope=scope)

    @contextlib.contextmanager
    def store(self, opener: Callable[[Any], Any]) -> Iterator[AcceptanceStore[Any]]:
        """Give a clone that can be reached only through the application's ``opener``."""
        with (
            self._declaration.lend() as clone,
            contextlib.closing(AcceptanceStore[Any](lambda: opener(clone.address))) as store,
        ):
            yield store

    def __repr__(self) -> str:
        return f"<Golden {self.name!r}>"


def declaration_of(golden: Golden[D_co]) -> Declaration[D_co]:
    return golden._declaration  # noqa: SLF001
