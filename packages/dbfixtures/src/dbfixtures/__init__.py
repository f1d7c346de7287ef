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
    from dbfixtures._database import Database, PostgresDatabase, SqliteDatabase
    from dbfixtures._declare import postgres_golden, sqlite_golden
    from dbfixtures._errors import DatabaseError, GoldenError
    from dbfixtures._fixture_files.errors import FixtureFileError
    from dbfixtures._fixture_files.load import fixture_cases, load_fixture
    from dbfixtures._golden import Golden
    from dbfixtures._guards.checks import forbid_call, require_import
    from dbfixtures._hermetic import hermetic_env
    from dbfixtures._leaks.block import no_leaks
    from dbfixtures._proofs.checks import digest, rows_kept, schema_version, tables, unchanged
    from dbfixtures._run import run_folder
    from dbfixtures._sqlite.files import checkpoint, copy_database, file_digest
    from dbfixtures._store import AcceptanceStore
else:
    # pytest imports this package in every run, for the plugin, so names load on first use.
    _MODULES = {
        "AcceptanceStore": "_store",
        "Database": "_database",
        "DatabaseError": "_errors",
        "FixtureFileError": "_fixture_files.errors",
        "Golden": "_golden",
        "GoldenError": "_errors",
        "PostgresDatabase": "_database",
        "SqliteDatabase": "_database",
        "checkpoint": "_sqlite.files",
        "copy_database": "_sqlite.files",
        "digest": "_proofs.checks",
        "file_digest": "_sqlite.files",
        "fixture_cases": "_fixture_files.load",
        "forbid_call": "_guards.checks",
        "hermetic_env": "_hermetic",
        "load_fixture": "_fixture_files.load",
        "no_leaks": "_leaks.block",
        "postgres_golden": "_declare",
        "require_import": "_guards.checks",
        "rows_kept": "_proofs.checks",
        "run_folder": "_run",
        "schema_version": "_proofs.checks",
        "sqlite_golden": "_declare",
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
