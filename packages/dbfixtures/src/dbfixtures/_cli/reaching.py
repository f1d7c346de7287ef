"""Reaching the database that a command names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from dbfixtures._engines.table import ENGINES, driver
from dbfixtures._engines.target import locate
from dbfixtures._errors import DatabaseError
from dbfixtures._goldens import cache, cleanup, evidence


def is_dump(text: str) -> bool:
    return (folder := evidence.find(text)) is not None and any(folder.glob("*.sql"))


def reached(text: str, *, beside_a_dump: bool = False) -> AbstractContextManager[Path | str]:
    """Give the path or URL of a kept database, of a copy of a stored golden, or of any other."""
    if (folder := evidence.find(text)) is not None:
        kept = filter(None, (driver(name).kept(folder) for name in ENGINES))
        return next(kept, nullcontext(folder))
    if "://" in text or Path(text).exists():
        return nullcontext(locate(text))
    return _copy_of_golden(text, beside_a_dump)


@contextmanager
def _copy_of_golden(text: str, through_a_dump: bool) -> Iterator[Path | str]:
    with ExitStack() as held:
        server = held.enter_context(cleanup.shared_server())
        on_server = [] if server is None else server.labels()
        found = [each for each in cache.labels() + on_server if text in (each.name, each.key)]
        if len({label.family for label in found}) > 1:
            raise DatabaseError(f"several goldens are named {text!r}; give a key from `list`")
        if (label := max(found, key=lambda label: label.used, default=None)) is None:
            yield Path(text)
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
            with driver(label.engine).copy_of(cache.folder_of(label), through_a_dump) as copy:
                yield copy
