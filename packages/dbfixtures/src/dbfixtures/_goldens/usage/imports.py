"""What modules read as they were imported, which a builder may use much later.

This is watched during builds and, under pytest, from before the first conftest.py is imported until
the tests are collected.
"""

import contextlib
from collections.abc import Iterator

from dbfixtures._goldens.usage.watch.causes import Event
from dbfixtures._goldens.usage.watch.listening import listening

events: dict[str, dict[tuple[str, str], Event]] = {}
"""By the file of the module that caused them. A module that was watched has at least its own."""
first_values: dict[str, str | None] = {}
"""The variables that were read outside any build, as they were then."""
_builds: list[bool] = []


def _note(event: Event, owner: str | None) -> None:
    kind, name, seen = event
    if kind == "module":
        events[name] = {}
    if owner in events:
        events[owner].setdefault((kind, name), event)
        if kind == "variable" and not any(_builds):
            first_values.setdefault(name, seen)


@contextlib.contextmanager
def watched(*, in_build: bool = False) -> Iterator[None]:
    _builds.append(in_build)
    try:
        with listening(_note):
            yield
    finally:
        _builds.remove(in_build)
