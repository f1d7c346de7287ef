"""One declared golden: built at most once in a run, and lent to each test as a clone."""

import concurrent.futures
import contextlib
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Generic

from dbfixtures._engines.database import Database
from dbfixtures._engines.interface import Clone, D_co, Engine, Source
from dbfixtures._engines.table import driver
from dbfixtures._errors import GoldenError
from dbfixtures._goldens import evidence, persistent
from dbfixtures._goldens.order import BuildOrder, note_unwatched
from dbfixtures._goldens.recipe import Recipe
from dbfixtures._proofs.checks import schema_version
from dbfixtures._run import harness, runs
from dbfixtures._run.loops import running_loop

__tracebackhide__ = True  # pytest then shows the builder's own frames.


@dataclass(eq=False)
class Declaration(Generic[D_co]):
    recipe: Recipe
    engine: str
    """Only its name, so that declaring imports no driver."""
    settings: Mapping[str, Any]
    parent: "Declaration[Any] | None"
    validate: Callable[[Any], object] | None
    superseded: int | str | None
    version_table: str | None

    def __post_init__(self) -> None:
        self.name = self.recipe.name
        self._lock = threading.RLock()
        self._run: runs.Run | None = None
        self._source: Source[D_co] | None = None
        self._failure: tuple[Exception, TracebackType | None] | None = None

    @contextlib.contextmanager
    def lend(self) -> Iterator[Clone[D_co]]:
        runner = self._admitted()
        with (
            contextlib.closing(self._obtain().clone()) as clone,
            self._on_loan(
                runner, clone.database, functools.partial(evidence.keep, clone, self.name)
            ),
        ):
            yield clone

    @contextlib.contextmanager
    def open_in(self, folder: str | os.PathLike[str]) -> Iterator[D_co]:
        """Give the persistent clone that lives in a folder."""
        runner, engine = self._admitted(), driver(self.engine).persistent(**self.settings)
        order = functools.partial(self.order, engine.builder, is_persistent=True)
        with persistent.opened(folder, engine, self.name, order) as (clone, path):
            where = f"the database of {self.name!r} stays in {path}"
            with self._on_loan(runner, clone.database, lambda _: where):
                yield clone.database

    def _admitted(self) -> harness.Harness:
        runner = harness.current()
        runner.admit(self.name, is_current=self.superseded is None)
        note_unwatched(f"used golden {self.name!r}")
        return runner

    @contextlib.contextmanager
    def _on_loan(
        self, runner: harness.Harness, database: Database, keep: Callable[[str], str]
    ) -> Iterator[None]:
        try:
            with runner.lending(harness.Loan(database, self.name, self.superseded is None, keep)):
                yield
        except BaseException as error:
            if evidence.is_failure(error):
                with contextlib.suppress(AttributeError):  # A frozen error takes no notes.
                    error.add_note(keep(type(error).__name__))
            raise

    def _obtain(self) -> Source[D_co]:
        with self._lock:
            if self._run is not (run := runs.current()):
                self._run, self._source, self._failure = run, None, None
            if self._failure is not None:
                raise self._failure[0].with_traceback(self._failure[1])
            if self._source is None:
                engine = driver(self.engine).engine(**self.settings)
                self._source = engine.obtain(self.order(engine))
            return self._source

    def order(self, engine: Engine[Any], *, is_persistent: bool = False) -> BuildOrder:
        """A persistent clone's order is apart from the run's: it starts from the present files."""
        blamed = functools.partial(self._blamed, remember=not is_persistent)

        def build(address: Path | str) -> None:
            with blamed("building"):
                call_with(self.recipe.builder, address)

        def check(draft: Source[Database]) -> None:
            with blamed("validating"):
                self._inspect(draft)

        parent = self.parent.order(engine, is_persistent=is_persistent) if self.parent else None
        order = BuildOrder(self.recipe, engine, build, parent, check)
        order.is_always_watched = is_persistent
        return order

    def _inspect(self, draft: Source[Database]) -> None:
        if self.superseded is None and self.validate is None:
            return
        with contextlib.closing(draft.clone()) as copy:
            if self.superseded is not None:
                found = schema_version(copy.address, table=self.version_table)
                if str(found) != str(self.superseded):
                    raise GoldenError(
                        f"golden {self.name!r} is to be superseded at version "
                        f"{self.superseded!r}, but its builder left it at {found!r}"
                    )
            if self.validate is not None and call_with(self.validate, copy.address) is False:
                raise GoldenError(f"golden {self.name!r} failed its validation")

    @contextlib.contextmanager
    def _blamed(self, activity: str, *, remember: bool) -> Iterator[None]:
        """Remember a user's error, so that each test sees it without another slow build."""
        try:
            yield
        except Exception as error:
            with contextlib.suppress(AttributeError):
                error.add_note(f"dbfixtures: while {activity} golden {self.name!r}")
            if remember:
                self._run, self._failure = runs.current(), (error, error.__traceback__)
            raise


def call_with(function: Callable[[Any], Any], argument: object) -> Any:
    """Call a sync or async function. It gets a thread if this one is running an event loop."""

    def run() -> Any:
        result = function(argument)
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise GoldenError("a builder or a validator must not yield: it would never be run")
        return _await(result) if inspect.isawaitable(result) else result

    if running_loop() is None:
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
