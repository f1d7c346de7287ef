"""Finding the module that has read an app's variable before `for_app` could set it."""

import copy
import dataclasses
import gc
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from dbfixtures._errors import GoldenError
from dbfixtures._goldens.declaration import Declaration, call_with
from dbfixtures._goldens.usage import imports
from dbfixtures._goldens.usage.inference import inferred
from dbfixtures._goldens.usage.modules import Modules
from dbfixtures._goldens.usage.project import Project, site_of

__tracebackhide__ = True

_DANGER = "so the tests would run on the database that it found there"


def refuse_earlier_reads(names: Collection[str], conftest: Path) -> None:
    for reader, name in _reads(names, conftest):
        raise GoldenError(
            f"{reader} has read {name} before for_app could set it, {_DANGER}. Call for_app at the "
            "top of the outermost conftest.py, above every import of the app. If a plugin imports "
            "the app, move that import into its fixtures."
        )


def refusing_reads(golden: Declaration[Any], names: Collection[str]) -> Declaration[Any]:
    """Return the same golden, except that its build fails if it makes the app read a variable."""

    def build(address: Path | str) -> None:
        with imports.watched(in_build=True):
            call_with(golden.recipe.builder, address)
        for reader, name in _reads(names, golden.recipe.file):
            raise GoldenError(
                f"the builder of {golden.name!r} has made {reader} read {name} before for_app "
                f"could set it, {_DANGER}. Pass that function to for_app as migrate= instead, "
                "which runs it in a process of its own."
            )

    recipe = copy.copy(golden.recipe)
    recipe.builder = build
    parent = golden.parent and refusing_reads(golden.parent, names)
    return dataclasses.replace(golden, recipe=recipe, parent=parent)


def _reads(names: Collection[str], conftest: Path) -> Iterator[tuple[str, str]]:
    """The conftest.py itself may look at a variable, as it does in calling `load_dotenv`."""
    root = Project(conftest.parent, ()).root
    for module, file in Modules().files.items():
        if file == str(conftest):
            continue
        if file in imports.events:
            read = set(imports.events[file])
        elif site_of(file):
            continue
        else:
            read = {event[:2] for event in inferred({file: sys.modules[module]}, root)}
        yield from ((_title(module), name) for name in names if ("variable", name) in read)
    yield from _read_by_pydantic(names)


def _read_by_pydantic(names: Collection[str]) -> Iterator[tuple[str, str]]:
    """pydantic-settings copies every variable, so only its models tell which it has used."""
    if (library := sys.modules.get("pydantic_settings")) is None:
        return
    models = library.BaseSettings.__subclasses__()
    for model in models:
        models += model.__subclasses__()
    readers = {model: name for model in models for name in filter(_is_field_of(model), names)}
    for each in gc.get_objects() if readers else ():
        if (name := readers.get(model := type(each))) is not None:
            yield f"the class {model.__name__} in {_title(model.__module__)}", name


def _is_field_of(model: Any) -> Callable[[str], bool]:
    spellings = set()
    for name, field in model.model_fields.items():
        aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
        named = [alias for alias in aliases if isinstance(alias, str)]
        spellings |= set(map(str.lower, named or [model.model_config.get("env_prefix", "") + name]))
    nested = model.model_config.get("env_nested_delimiter")
    starts = tuple(f"{spelling}{nested}" for spelling in spellings if nested)
    return lambda variable: variable.lower() in spellings or variable.lower().startswith(starts)


def _title(module: str) -> str:
    return f"the module {module} ({getattr(sys.modules.get(module), '__file__', 'no file')})"
