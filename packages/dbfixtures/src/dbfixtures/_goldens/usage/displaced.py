"""The variables that dbfixtures sets itself, such as the address of an app's clone.

Their values differ in every run. So a build's record takes each for the value that it displaced.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping

_displaced: dict[tuple[str, str | None], str | None] = {}


@contextlib.contextmanager
def setting(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    for name, value in variables.items():
        _displaced[name, value] = original(name, before[name])
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, earlier in before.items():
            _displaced.pop((name, variables[name]), None)
            if earlier is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = earlier


def original(name: str, value: str | None) -> str | None:
    return _displaced.get((name, value), value)


def environment() -> dict[str, str]:
    """Return the variables as they would be without dbfixtures."""
    values = {name: original(name, value) for name, value in os.environ.items()}
    return {name: value for name, value in values.items() if value is not None}
