"""Importing ``"pkg.module:name"`` or ``"pkg.module:factory()"``."""

import functools
import importlib
import re
from typing import Any

from devstack._model.errors import suggest


def split_target(target: str) -> tuple[str, str]:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*(\(\))?", target):
        raise ValueError(f"{target!r} is not of the form 'package.module:attribute'")
    module, attribute = target.split(":")
    return module, attribute


def import_target(target: str) -> Any:
    module_name, attribute = split_target(target)
    attribute, call, _ = attribute.partition("()")
    module = importlib.import_module(module_name)
    if not hasattr(module, first := attribute.partition(".")[0]):
        raise ImportError(
            f"module {module_name!r} has no attribute {first!r}.{suggest(first, vars(module))}",
            name=module_name,
        )
    found: Any = functools.reduce(getattr, attribute.split("."), module)
    return found() if call else found
