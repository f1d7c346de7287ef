"""Reading uiqa.toml, with errors that name the wrong key."""

import difflib
import graphlib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from uiqa._config import tables
from uiqa._config.tables import FILE_NAME, Config, key_of
from uiqa._errors import UiqaError
from uiqa._files import FORMAT_VERSION, checked_name, read_text

_TABLES: dict[str, type[tables.Table]] = {
    "app": tables.AppService,
    "browser": tables.BrowserSettings,
    "events": tables.EventSettings,
    "state": tables.StateSettings,
    "components": tables.ComponentSettings,
}
_NAMED_TABLES: dict[str, type[tables.Table]] = {
    "services": tables.Service,
    "seeds": tables.Seed,
    "fixtures": tables.Fixtures,
    "bindings": tables.Bindings,
}


def find(start: Path) -> Path | None:
    files = (folder / FILE_NAME for folder in (start, *start.parents))
    return next(filter(Path.is_file, files), None)


def load(given: str | os.PathLike[str] | None, folder: Path) -> Config:
    """Read a file, or else the nearest uiqa.toml at or above the folder. There may be none."""
    file = folder / given if given else find(folder)
    if file is None:
        return Config(folder)
    text = read_text(file)
    try:
        config = Config(file.parent.resolve(), file.resolve(), **_tables(tomllib.loads(text)))
        _check(config)
    except (UiqaError, tomllib.TOMLDecodeError) as error:
        raise UiqaError(f"{file}: {error}") from None
    return config


def with_app(config: Config, **changes: Any) -> Config:
    """Apply the settings of a command line or a marker. None leaves one as it is."""
    given = {key: value for key, value in changes.items() if value is not None}
    checked = asdict(_convert("app", given, tables.AppService))
    return replace(config, app=replace(config.app, **{key: checked[key] for key in given}))


def chosen(table: str, declared: Mapping[str, object], names: list[str]) -> list[str]:
    """The names that were asked for, or else all that are declared."""
    known = ", ".join(declared) or "none"
    for name in names:
        if name not in declared:
            raise UiqaError(f"there is no [{table}.{name}] in {FILE_NAME}. Declared: {known}")
    if not declared:
        raise UiqaError(f"{FILE_NAME} declares no [{table}.NAME]")
    return list(dict.fromkeys(names or declared))


def _tables(document: dict[str, Any]) -> dict[str, Any]:
    if (version := document.pop("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise UiqaError(f"version: this uiqa reads {FORMAT_VERSION}, not {version!r}")
    found: dict[str, Any] = {}
    for key, table in document.items():
        if key in _TABLES:
            found[key] = _convert(key, table, _TABLES[key])
        elif key in _NAMED_TABLES:
            found[key] = _named(key, table, _NAMED_TABLES[key])
        elif key in tables.AppService.__struct_fields__:
            raise UiqaError(f"{key}: belongs under [app]")
        else:
            raise _unknown(key, ["version", *_TABLES, *_NAMED_TABLES])
    return found


_T = TypeVar("_T")


def _named(key: str, named: object, kind: type[_T]) -> dict[str, _T]:
    converted = {}
    for name, table in _convert(key, named, dict).items():
        checked_name(f"{key}: the name", name)
        if kind is tables.Fixtures and isinstance(table, dict):  # msgspec would not say which case.
            _named(f"{key}.{name}.cases", table.get("cases", {}), tables.Case)
        converted[name] = _convert(f"{key}.{name}", table, kind)
    return converted


def _convert(key: str, value: object, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        key += where.rstrip("`")
        if unknown := re.match(r"Object contains unknown field `(.*)`", problem, re.S):
            table: Any = tables.Ready if key.endswith(".ready") else kind
            raise _unknown(f"{key}.{unknown[1]}", list(table.__struct_fields__)) from None
        problem = problem.replace("object", "table").replace(" | null", "")
        raise UiqaError(f"{key}: {problem[0].lower()}{problem[1:]}") from None


def _unknown(key: str, known: list[str]) -> UiqaError:
    close = difflib.get_close_matches(key.rpartition(".")[2].lower(), known, 1)
    hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}"
    return UiqaError(f"{key}: unknown key. {hint}")


def _check(config: Config) -> None:
    if "app" in config.services:
        raise UiqaError("services.app: that name is taken by [app]")
    for name, service in config.all_services.items():
        _check_service(name, service, list(config.all_services))
    try:
        graphlib.TopologicalSorter({n: s.needs for n, s in config.all_services.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise UiqaError(f"{key_of(cycle[0])}.needs: a cycle, {' -> '.join(cycle)}") from None
    if (config.state.save is None) != (config.state.restore is None):
        raise UiqaError("state.save and state.restore: give both or neither")
    for name, seed in config.seeds.items():
        if (seed.steps is None) == (seed.script is None):
            raise UiqaError(f"seeds.{name}: give either steps or script")
    for name, fixtures in config.fixtures.items():
        _check_fixtures(f"fixtures.{name}", fixtures)
    for name, bindings in config.bindings.items():
        _check_env(f"bindings.{name}", bindings.env)
        if bindings.command is None:
            raise UiqaError(f"bindings.{name}.command is missing")
        if not (bindings.outputs and all(bindings.outputs)):
            raise UiqaError(f"bindings.{name}.output: name the generated file or folder")


def _check_fixtures(key: str, fixtures: tables.Fixtures) -> None:
    _check_env(key, fixtures.env)
    if not fixtures.cases:
        raise UiqaError(f"{key}.cases: declare at least one, as [{key}.cases.NAME]")
    for name, case in fixtures.cases.items():
        if case.command is None and fixtures.command is None:
            raise UiqaError(f"{key}.cases.{name}.command is missing, and so is {key}.command")


def _check_env(key: str, env: dict[str, Any]) -> None:
    for variable, value in env.items():
        if type(value) not in (str, int):
            raise UiqaError(f"{key}.env.{variable}: write the value as a string, in quotes")


def _check_service(name: str, service: tables.Service, names: list[str]) -> None:
    key, ready = key_of(name), service.conditions
    if name != "app":
        if service.command is None:
            raise UiqaError(f"{key}.command is missing")
        if ready.page or ready.event:
            raise UiqaError(f"{key}.ready: only [app] has a page, and so `page` and `event`")
    for need in service.needs:
        if need not in names:
            raise UiqaError(f"{key}.needs: no service {need!r}. There are: {', '.join(names)}")
    _check_env(key, service.env)
    if ready.http is not None and not ready.http.startswith(("/", "http://", "https://", "{")):
        raise UiqaError(f'{key}.ready: give a path such as "/health", or a table: {{ tcp = true }}')
    try:
        re.compile(ready.log or "")
    except re.error as error:
        raise UiqaError(f"{key}.ready.log: not a regular expression ({error})") from None
