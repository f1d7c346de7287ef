"""A real, private database for every test, and proof of what was written."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AcceptanceStore",
    "Database",
    "DatabaseError",
    "Golden",
    "GoldenError",
    "PostgresDatabase",
    "SqliteDatabase",
    "checkpoint",
    "copy_database",
    "digest",
    "file_digest",
    "postgres_golden",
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
    from dbfixtures._golden import Golden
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
        "Golden": "_golden",
        "GoldenError": "_errors",
        "PostgresDatabase": "_database",
        "SqliteDatabase": "_database",
        "checkpoint": "_sqlite.files",
        "copy_database": "_sqlite.files",
        "digest": "_proofs.checks",
        "file_digest": "_sqlite.files",
        "postgres_golden": "_declare",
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
