"""Setting environment variables for the life of a layer."""

import contextlib
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

from devstack._model.declarations import Keys, Layer, names_of
from devstack._model.injection import Setting, required_by, wanted_by

Variables: TypeAlias = Mapping[str, object]
"""A value becomes text with `str`; None unsets the variable."""

# The environment belongs to the process, and stacks may close in any order. So each variable has
# a pile of claims, with its original value at the bottom, and shows the top one.
_claims: dict[str, dict[object, str | None]] = {}
_claims_lock = threading.Lock()


def environment(
    variables: Variables | Callable[..., Variables], *, name: str = "env", needs: Keys = ()
) -> Layer[dict[str, str | None]]:
    """Return a layer that sets variables in this process, and restores them at close.

    ``variables`` is a mapping, or a function of other layers that returns one.
    """
    setting = Setting[Variables](variables)

    async def set_variables(**layers: Any) -> AsyncIterator[dict[str, str | None]]:
        values = as_text(setting.resolve(layers))
        with applied(values):
            yield values

    return Layer(
        name,
        set_variables,
        needs=[*names_of(needs), *required_by(setting)],
        optional=wanted_by(setting),
    )


def as_text(variables: Variables) -> dict[str, str | None]:
    return {name: None if value is None else str(value) for name, value in variables.items()}


@contextlib.contextmanager
def applied(values: Mapping[str, str | None]) -> Iterator[None]:
    with contextlib.ExitStack() as claims:
        for name, value in values.items():
            claims.enter_context(_claimed(name, value))
        yield


def adopting_changes(before: Mapping[str, str]) -> AbstractContextManager[None]:
    """Return a context that undoes, on leaving, what has been set since `before` was copied."""
    changed = {name: value for name, value in os.environ.items() if before.get(name) != value}
    for name in changed:
        _set(name, before.get(name))
    return applied(changed)


@contextlib.contextmanager
def _claimed(name: str, value: str | None) -> Iterator[None]:
    claim = object()
    with _claims_lock:
        original = os.environ.get(name)
        _set(name, value)
        pile = _claims.setdefault(name, {None: original})
        pile[claim] = value
    try:
        yield
    finally:
        with _claims_lock:
            del pile[claim]
            _set(name, next(reversed(pile.values())))
            if len(pile) == 1:
                del _claims[name]


def _set(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
