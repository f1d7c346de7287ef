"""Reaching the database that a command names."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from dbfixtures._engines.table import ENGINES, driver
from dbfixtures._engines.target import locate
from dbfixtures._errors import DatabaseError
from dbfixtures._goldens import cache, cleanup, evidence


def is_dump(text: str) -> bool:
    return (folder := evidence.find(text)) is not None and any(folder.glob("*.sql"))


@contextlib.contextmanager
def reached(text: str, *, beside_a_dump: bool = False) -> Iterator[Path | str]:
    """Give the path or URL of a kept database, of a copy of a stored golden, or of any other."""
    if (folder := evidence.find(text)) is None:
        with _copy_of_golden(text, beside_a_dump) as copy:
            yield copy or locate(text)
    else:
        kept = filter(None, (driver(name).kept(folder) for name in ENGINES))
        with next(kept, contextlib.nullcontext(folder)) as address:
            yield address


@contextlib.contextmanager
def _copy_of_golden(text: str, through_a_dump: bool) -> Iterator[Path | str | None]:
    if "://" in text or Path(text).exists():
        yield None
        return
    with contextlib.ExitStack() as held:
        server = held.enter_context(cleanup.shared_server())
        on_server = [] if server is None else server.labels()
        found = [each for each in cache.labels() + on_server if text in (each.name, each.key)]
        if len({label.family for label in found}) > 1:
            raise DatabaseError(f"several goldens are named {text!r}; give a key from `list`")
        if (label := max(found, key=lambda label: label.used, default=None)) is None:
            yield None
        elif server is not None and label in on_server:
            from dbfixtures._engines.postgres.shared.templates import intact

            if (template := intact(server.admin, label)) is None:
                raise DatabaseError(
                    f"golden {text!r} has been damaged on the server, perhaps by a crash. "
                    "Run a test that uses it, which will build it again."
                )
            server.admin.create(name := server.admin.new_name(), template.name)
            held.callback(server.admin.drop, name)
            yield server.admin.address.url(name)
        else:
            yield held.enter_context(
                driver(label.engine).copy_of(cache.folder_of(label), through_a_dump)
            )
