"""Describing a value alike in every process, with what a function has captured.

One function can serve many goldens, as in ``def at(version): return golden(lambda ...)``. Two
descriptions that differ needlessly cost a build; two that agree wrongly give a test the wrong data.
"""

import contextlib
import enum
import functools
import inspect
from pathlib import Path, PurePath
from types import CodeType
from typing import Any

from dbfixtures._common.inputs import hash_of

_CONTAINERS = (list, tuple, set, frozenset, dict)
_DEEPEST_OBJECT = 10

# Containers as first seen. A list that a builder appends to is still the same argument.
_first_seen: dict[tuple[int, bool], tuple[object, str]] = {}


def describe(value: Any, *, code: bool, inside: tuple[int, ...] = ()) -> str:
    """Without `code`, a function is known by its name alone, which outlasts edits to its file."""
    if value is None or isinstance(value, str | bytes | int | float | PurePath | enum.Enum):
        return repr(value)
    if id(value) in inside:
        return "..."
    if not isinstance(value, _CONTAINERS):
        return _compound(value, code, (*inside, id(value)))
    if (id(value), code) not in _first_seen:
        _first_seen[id(value), code] = value, _compound(value, code, (*inside, id(value)))
    return _first_seen[id(value), code][1]


def _compound(value: Any, code: bool, inside: tuple[int, ...]) -> str:
    part = functools.partial(describe, code=code, inside=inside)
    if isinstance(value, _CONTAINERS):
        texts = list(map(part, value.items() if isinstance(value, dict) else value))
        return f"[{', '.join(sorted(texts) if isinstance(value, set | frozenset) else texts)}]"
    if isinstance(value, functools.partial):
        return part((value.func, value.args, value.keywords))
    if inspect.ismethod(value):
        return part((value.__func__, value.__self__))
    if inspect.isfunction(value):
        captured = []
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # Not yet assigned.
                captured.append(cell.cell_contents)
        body = value.__code__ if code else None
        return value.__qualname__ + part((body, captured, value.__defaults__, value.__kwdefaults__))
    if isinstance(value, CodeType):
        file = Path(value.co_filename)
        place = (hash_of(file) if file.is_file() else None, value.co_firstlineno)
        if value.co_name.isidentifier() and place[0]:
            return part(place)
        return part((place, value.co_code, value.co_names, value.co_consts))  # Lambdas share lines.
    if inspect.isclass(value) or inspect.ismodule(value):
        return str(value.__name__)
    if " at 0x" not in repr(value):
        return repr(value)  # A date, a decimal, a dataclass, a model.
    state = object.__getstate__(value) if len(inside) < _DEEPEST_OBJECT else None
    return type(value).__qualname__ + part(state)
