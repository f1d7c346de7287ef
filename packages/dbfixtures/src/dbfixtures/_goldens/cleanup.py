"""Cleaning up after other processes."""

import contextlib
from collections.abc import Iterator

from dbfixtures._common.folders import remove
from dbfixtures._engines.interface import Shelf
from dbfixtures._engines.storage import Label, empty_servers
from dbfixtures._engines.table import ENGINES, driver
from dbfixtures._errors import DatabaseError
from dbfixtures._goldens import cache, evidence
from dbfixtures._run import runs


def _shelves() -> Iterator[Shelf]:
    """Connect to each shared server in turn."""
    for kind in ENGINES:
        if (url := kind.shared_url) and (servers := driver(kind.name).servers):
            with servers.shelf(url) as shelf:
                yield shelf


def labels_on_servers() -> list[Label]:
    return [label for shelf in _shelves() for label in shelf.labels()]


def after_workers() -> None:
    """Remove the goldens that xdist's workers left for one another."""
    runs.remove_abandoned()
    with contextlib.suppress(DatabaseError):
        for shelf in _shelves():
            shelf.sweep()


def everything() -> dict[str, int]:
    """Remove all that is ours and not in use, and count it."""
    runs.remove_abandoned()
    remove(empty_servers())
    counts = {
        "goldens": cache.evict(cache.labels()),
        "kept databases": sum(remove(kept.folder) for kept in evidence.all_kept()),
    }
    if dropped := [shelf.sweep(everything=True) for shelf in _shelves()]:
        counts["databases on the server"] = sum(dropped)
    return counts
