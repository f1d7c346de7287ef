"""Reaching the database that a command names."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from dbfixtures._engines.table import driver, kind
from dbfixtures._engines.target import locate
from dbfixtures._errors import DatabaseError
from dbfixtures._goldens import cache, cleanup, evidence


def is_dump(text: str) -> bool:
    return (folder := evidence.find(text)) is not None and any(folder.glob("*.sql"))


def reached(text: str, *, beside_a_dump: bool = False) -> AbstractContextManager[Path | str]:
    """Give the path or URL of a kept database, of a copy of a stored golden, or of any other."""
    if (folder := evidence.find(text)) is not None:
        kept = (driver(name).kept(folder) for name in evidence.engines_of(folder))
        return next(filter(None, kept), nullcontext(folder))
    if "://" in text or Path(text).exists():
        return nullcontext(locate(text))
    return _copy_of_golden(text, beside_a_dump)


@contextmanager
def _copy_of_golden(text: str, through_a_dump: bool) -> Iterator[Path | str]:
    on_servers = cleanup.labels_on_servers()
    found = [each for each in cache.labels() + on_servers if text in (each.name, each.key)]
    if len({(label.family, label.engine) for label in found}) > 1:
        raise DatabaseError(f"several goldens are named {text!r}; give a key from `list`")
    if (label := max(found, key=lambda label: label.used, default=None)) is None:
        yield Path(text)
        return
    engine, url = driver(label.engine), kind(label.engine).shared_url
    if label not in on_servers or not (engine.servers and url):
        with engine.copy_of(cache.folder_of(label), through_a_dump) as copy:
            yield copy
        return
    with engine.servers.shelf(url) as shelf, shelf.copy_of(label) as on_the_server:
        if on_the_server is None:
            raise DatabaseError(
                f"golden {text!r} has been damaged on the server, perhaps by a crash. "
                "Run a test that uses it, which will build it again."
            )
        yield on_the_server
