"""A real, private database for every test, and proof of what was written."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AcceptanceStore",
    "Database",
    "DatabaseError",
    "FixtureFileError",
    "Golden",
    "GoldenError",
    "PostgresDatabase",
    "SqliteDatabase",
    "checkpoint",
    "copy_database",
    "digest",
    "file_digest",
    "fixture_cases",
    "forbid_call",
    "hermetic_env",
    "load_fixture",
    "no_leaks",
    "postgres_golden",
    "require_import",
    "rows_kept",
    "run_folder",
    "schema_version",
    "sqlite_golden",
    "tables",
    "unchanged",
]

if TYPE_CHECKING:
    from dbfixtures._engines.database import Database, PostgresDatabase, SqliteDatabase
    from dbfixtures._engines.sqlite.files import checkpoint, copy_database, file_digest
    from dbfixtures._errors import DatabaseError, GoldenError
    from dbfixtures._fixture_files.errors import FixtureFileError
    from dbfixtures._fixture_files.load import fixture_cases, load_fixture
    from dbfixtures._goldens.declare import postgres_golden, sqlite_golden
    from dbfixtures._goldens.golden import Golden
    from dbfixtures._goldens.store import AcceptanceStore
    from dbfixtures._guards.checks import forbid_call, require_import
    from dbfixtures._hermetic import hermetic_env
    from dbfixtures._leaks.block import no_leaks
    from dbfixtures._proofs.checks import digest, rows_kept, schema_version, tables, unchanged
    from dbfixtures._run.run import run_folder
else:
    # pytest imports this package in every run, for the plugin, so names load on first use.
    _MODULES = {
        "AcceptanceStore": "_goldens.store",
        "Database": "_engines.database",
        "DatabaseError": "_errors",
        "FixtureFileError": "_fixture_files.errors",
        "Golden": "_goldens.golden",
        "GoldenError": "_errors",
        "PostgresDatabase": "_engines.database",
        "SqliteDatabase": "_engines.database",
        "checkpoint": "_engines.sqlite.files",
        "copy_database": "_engines.sqlite.files",
        "digest": "_proofs.checks",
        "file_digest": "_engines.sqlite.files",
        "fixture_cases": "_fixture_files.load",
        "forbid_call": "_guards.checks",
        "hermetic_env": "_hermetic",
        "load_fixture": "_fixture_files.load",
        "no_leaks": "_leaks.block",
        "postgres_golden": "_goldens.declare",
        "require_import": "_guards.checks",
        "rows_kept": "_proofs.checks",
        "run_folder": "_run.run",
        "schema_version": "_proofs.checks",
        "sqlite_golden": "_goldens.declare",
        "tables": "_proofs.checks",
        "unchanged": "_proofs.checks",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
