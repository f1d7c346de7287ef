"""A golden database: built once, and cloned for each test. The engines fill in the how."""

import concurrent.futures
import contextlib
import inspect
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, Generic, Literal, TypeAlias

from dbfixtures._engines.database import Database
from dbfixtures._engines.interface import D_co, Engine, Source
from dbfixtures._errors import GoldenError
from dbfixtures._goldens import evidence as _evidence
from dbfixtures._goldens.order import BuildOrder, note_unwatched
from dbfixtures._goldens.recipe import Recipe
from dbfixtures._goldens.store import AcceptanceStore
from dbfixtures._proofs.checks import schema_version
from dbfixtures._run import run as _run
from dbfixtures._run.session import session

__tracebackhide__ = True  # pytest then shows the builder's own frames.

Scope: TypeAlias = Literal["function", "class", "module", "package", "session"]


class Golden(Generic[D_co]):
    """A database that is built once. `sqlite_golden` and `postgres_golden` declare one."""

    def __init__(
        self,
        recipe: Recipe,
        engine: Callable[[], Engine[D_co]],
        *,
        extends: "Golden[Any] | None",
        validate: Callable[[Any], object] | None,
        superseded: int | str | None,
        version_table: str | None,
    ) -> None:
        self.name = recipe.name
        self._recipe = recipe
        self._engine = engine
        self._parent = extends
        self._validate = validate
        self._superseded = superseded
        self._version_table = version_table
        self._lock = threading.RLock()
        self._run: _run.Run | None = None
        self._source: Source[D_co] | None = None
        self._failure: tuple[Exception, TracebackType | None] | None = None

    @contextlib.contextmanager
    def clone(self) -> Iterator[D_co]:
        """Give a private copy. If the block raises, the copy is kept and the error says where."""
        if session.migration_test and self._superseded is None:
            raise GoldenError(refusal(self.name))
        with self._clone() as database:
            try:
                yield database
            except BaseException as error:
                if _evidence.is_failure(error):
                    with contextlib.suppress(AttributeError):  # A frozen error takes no notes.
                        error.add_note(_evidence.keep(database, type(error).__name__))
                raise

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
            self.clone() as database,
            contextlib.closing(AcceptanceStore[Any](lambda: opener(database._address))) as store,
        ):
            yield store

    @contextlib.contextmanager
    def _clone(self) -> Iterator[D_co]:
        note_unwatched(f"used golden {self.name!r}")
        database = self._obtain().clone()
        database._golden_name, database._current = self.name, self._superseded is None
        session.databases.append(database)
        try:
            yield database
        finally:
            session.databases.remove(database)
            database._close()

    def _obtain(self) -> Source[D_co]:
        with self._lock:
            if self._run is not (run := _run.current()):
                self._run, self._source, self._failure = run, None, None
            if self._failure is not None:
                raise self._failure[0].with_traceback(self._failure[1])
            if self._source is None:
                engine = self._engine()
                self._source = engine.obtain(self._order(engine))
            return self._source

    def _order(self, engine: Engine[Any]) -> BuildOrder:
        parent = None if self._parent is None else self._parent._order(engine)
        key = self._recipe.key(engine.version(), parent.key if parent else None)

        def build(address: Path | str) -> None:
            with self._blamed("building"):
                _call(self._recipe.builder, address)

        def inspect(draft: Source[Database]) -> None:
            if self._superseded is not None or self._validate is not None:
                with self._blamed("validating"):
                    self._inspect(draft.clone())

        return BuildOrder(self._recipe, key, engine.name, parent, build=build, inspect=inspect)

    def _inspect(self, copy: Database) -> None:
        try:
            if self._superseded is not None:
                found = schema_version(copy, table=self._version_table)
                if str(found) != str(self._superseded):
                    raise GoldenError(
                        f"golden {self.name!r} is to be superseded at version "
                        f"{self._superseded!r}, but its builder left it at {found!r}"
                    )
            if self._validate is not None and _call(self._validate, copy._address) is False:
                raise GoldenError(f"golden {self.name!r} failed its validation")
        finally:
            copy._close()

    @contextlib.contextmanager
    def _blamed(self, activity: str) -> Iterator[None]:
        """Remember a user's error, so that each test sees it without another slow build."""
        try:
            yield
        except Exception as error:
            with contextlib.suppress(AttributeError):
                error.add_note(f"dbfixtures: while {activity} golden {self.name!r}")
            self._run, self._failure = _run.current(), (error, error.__traceback__)
            raise

    def __repr__(self) -> str:
        return f"<Golden {self.name!r}>"


def refusal(name: str) -> str:
    return (
        f"this is a migration test, and golden {name!r} is current, so nothing would be migrated. "
        "Start from a golden declared with superseded=, or from an empty database."
    )


def _call(function: Callable[[Any], Any], argument: object) -> Any:
    """Call a sync or async function. It gets a thread if this one is running an event loop."""

    def run() -> Any:
        result = function(argument)
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise GoldenError("a builder or a validator must not yield: it would never be run")
        return _await(result) if inspect.isawaitable(result) else result

    if "asyncio" not in sys.modules or sys.modules["asyncio"]._get_running_loop() is None:
        return run()
    with concurrent.futures.ThreadPoolExecutor(1, "dbfixtures") as pool:
        return pool.submit(run).result()


def _await(awaitable: Awaitable[Any]) -> Any:
    import asyncio

    async def main() -> Any:
        return await awaitable

    # With a factory, the thread's current loop stays as pytest's other plugins left it.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(main())
