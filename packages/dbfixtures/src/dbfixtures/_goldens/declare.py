"""The decorators that declare goldens."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

from dbfixtures._engines.database import PostgresDatabase, SqliteDatabase
from dbfixtures._engines.interface import Engine
from dbfixtures._engines.sqlite.engine import SqliteEngine
from dbfixtures._errors import GoldenError
from dbfixtures._goldens.golden import Golden
from dbfixtures._goldens.recipe import Recipe, StrPath


class _Options(TypedDict, total=False):
    inputs: StrPath | Iterable[StrPath]
    cache: bool
    ignore: StrPath | Iterable[StrPath]
    packages: str | Iterable[str]
    extends: Golden[Any] | None
    validate: Callable[[Any], object] | None
    superseded: int | str | None
    version_table: str | None


class _PostgresOptions(_Options, total=False):
    reuse: bool
    server_settings: Mapping[str, object]


@overload
def sqlite_golden(
    builder: Callable[[Path], object], /, **options: Unpack[_Options]
) -> Golden[SqliteDatabase]: ...
@overload
def sqlite_golden(
    **options: Unpack[_Options],
) -> Callable[[Callable[[Path], object]], Golden[SqliteDatabase]]: ...
def sqlite_golden(builder: Any = None, /, **options: Unpack[_Options]) -> Any:
    """Declare a golden. The decorated function, sync or async, fills the file at a path.

    - ``cache``: keep the golden for later runs, until something that its build used has changed.
      By default a golden is kept only if it has ``inputs``.
    - ``inputs``: files, folders and globs that count although the build was not seen to read them.
      They are relative to the declaring file's folder.
    - ``ignore``: files, folders and globs that do not count, and variables, written as ``$NAME``.
    - ``packages``: distributions whose versions count although the build did not import them.
    - ``extends``: a golden that the builder starts from.
    - ``validate``: called like the builder, on a copy. It raises or returns False to reject it.
    - ``superseded``: the old schema version at which the builder stops, for migration tests. It is
      checked with `schema_version`, to which ``version_table`` is passed.
    """
    _check(options, _Options, "sqlite")
    return _declare(builder, SqliteEngine, options)


@overload
def postgres_golden(
    builder: Callable[[str], object], /, **options: Unpack[_PostgresOptions]
) -> Golden[PostgresDatabase]: ...
@overload
def postgres_golden(
    **options: Unpack[_PostgresOptions],
) -> Callable[[Callable[[str], object]], Golden[PostgresDatabase]]: ...
def postgres_golden(builder: Any = None, /, **options: Unpack[_PostgresOptions]) -> Any:
    """Declare a golden. The decorated function, sync or async, fills the database at a libpq URL.

    It takes the options of `sqlite_golden`, and:

    - ``reuse``: off, every clone is a new database instead of a restored one.
    - ``server_settings``: more of postgresql.conf, for a private server.
    """
    _check(options, _PostgresOptions, "postgres")
    parent = options.get("extends")
    inherited = parent._engine.settings if parent and isinstance(parent._engine, _Postgres) else {}
    settings = {**inherited, **options.get("server_settings", {})}
    return _declare(builder, _Postgres(settings, options.get("reuse", True)), options)


class _Postgres:
    """Makes the engine only when a clone is asked for, so that declaring needs no psycopg."""

    def __init__(self, settings: Mapping[str, object], reuse: bool) -> None:
        self.settings = settings
        self._reuse = reuse

    def __call__(self) -> Engine[PostgresDatabase]:
        from dbfixtures._engines.postgres.engines import choose_engine

        return choose_engine(self.settings, reuse=self._reuse)


def _check(options: _Options, known: type, engine: str) -> None:
    if unknown := options.keys() - known.__annotations__.keys():
        names = ", ".join(known.__annotations__)
        raise TypeError(f"{engine}_golden has no option {min(unknown)!r}; there are: {names}")
    parent: object = options.get("extends")
    if parent is not None and not (
        isinstance(parent, Golden) and (parent._engine is SqliteEngine) == (engine == "sqlite")
    ):
        raise GoldenError(f"extends must be another {engine}_golden, not {parent!r}")


def _declare(builder: Any, engine: Callable[[], Engine[Any]], options: _Options) -> Any:
    caller = sys._getframe(2)
    # In a copied checkout, pytest's cached bytecode still has the path of the original.
    declared_in = Path(caller.f_globals.get("__file__") or caller.f_code.co_filename).absolute()
    decorate = functools.partial(_golden, declared_in, engine, options)
    return decorate if builder is None else decorate(builder)


def _golden(
    declared_in: Path, engine: Callable[[], Engine[Any]], options: _Options, builder: Any
) -> Golden[Any]:
    if not callable(builder):
        raise TypeError(f"a golden's builder is a function; for inputs, pass inputs={builder!r}")
    validate, superseded = options.get("validate"), options.get("superseded")
    recipe = Recipe(
        declared_in,
        builder,
        inputs=options.get("inputs", ()),
        ignore=options.get("ignore", ()),
        cache=options.get("cache"),
        packages=options.get("packages", ()),
        options={"validate": validate, "superseded": superseded},
    )
    return Golden(
        recipe,
        engine,
        extends=options.get("extends"),
        validate=validate,
        superseded=superseded,
        version_table=options.get("version_table"),
    )
