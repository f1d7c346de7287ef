"""pydantic's validator for a type, also where pydantic would refuse ``typing.TypedDict``."""

import contextlib
import dataclasses
import sys
import threading
import types
import typing
from typing import Any

import typing_extensions
from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema

_TYPED_DICT_ACCEPTED = sys.version_info >= (3, 12)
_HOOK = "__get_pydantic_core_schema__"
_hooking = threading.RLock()


def adapter_for(target: Any) -> TypeAdapter[Any]:
    if _TYPED_DICT_ACCEPTED:
        return TypeAdapter(target)
    # A TypedDict may be a field of a dataclass, which cannot be swapped for a copy. So the class
    # itself points pydantic to its twin, for as long as the schema is being built.
    with _hooking, contextlib.ExitStack() as hooks:
        for cls in _classes(target):
            if typing.is_typeddict(cls) and not hasattr(cls, _HOOK):
                setattr(cls, _HOOK, _redirect(cls))
                hooks.callback(delattr, cls, _HOOK)
        return TypeAdapter(target)


def _classes(target: Any) -> list[type]:
    """Return the classes with annotated fields that can be reached from a type."""
    found = []
    pending = [target]
    while pending:
        hint = pending.pop()
        pending += typing.get_args(hint)
        cls = typing.get_origin(hint) or hint
        if isinstance(cls, type) and cls not in found and _has_fields(cls):
            found.append(cls)
            pending += _hints(cls).values()
    return found


def _has_fields(cls: type) -> bool:
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_named_tuple or dataclasses.is_dataclass(cls) or typing_extensions.is_typeddict(cls)


def _hints(cls: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
    except NameError:  # pydantic resolves more than this does, and explains what it cannot.
        return dict(cls.__annotations__)


def _redirect(cls: Any) -> object:
    fields = {
        # A Required or NotRequired in a postponed annotation is missing from __required_keys__.
        name: hint
        if name in cls.__required_keys__ or typing.get_origin(hint) is typing.Required
        else typing.NotRequired[hint]
        for name, hint in _hints(cls).items()
    }
    body = {"__annotations__": fields, "__module__": cls.__module__}
    if config := getattr(cls, "__pydantic_config__", None):
        body["__pydantic_config__"] = config
    bases: list[object] = [typing_extensions.TypedDict]
    if parameters := getattr(cls, "__parameters__", ()):
        bases.append(typing.cast(Any, typing.Generic)[parameters])
    twin: Any = types.new_class(cls.__name__, tuple(bases), {}, lambda space: space.update(body))

    def schema(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        arguments = typing.get_args(source)
        return handler.generate_schema(twin[arguments] if arguments else twin)

    return staticmethod(schema)
