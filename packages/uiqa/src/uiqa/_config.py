"""uiqa.toml: its keys, and errors that name the wrong one."""

import difflib
import graphlib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import asdict, replace

from uiqa._errors import UiqaError
from uiqa._files import FORMAT_VERSION, checked_name, read_text

FILE_NAME = "uiqa.toml"
_LANGUAGE_TAG = r"[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8})*"

Command = str | list[str]
DottedName = Annotated[str, Meta(pattern=r"^[\w$]+(\.[\w$]+)*$")]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Pixels = Annotated[int, Meta(ge=1, le=16_384)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Ready(Table, frozen=True):
    """Conditions that must all hold. The last two are judged in the page."""

    http: str | None = None
    tcp: bool = False
    log: str | None = None
    command: Command | None = None
    exit: bool = False
    page: str | None = None
    event: str | None = None


class Service(Table, frozen=True):
    command: Command | None = None
    cwd: str = "."
    env: dict[str, Any] = {}
    needs: list[str] = []
    port: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    url: str | None = None
    ready: str | Ready = Ready()
    control: bool | None = None
    timeout: Seconds = 60
    grace: Seconds = 10

    @property
    def conditions(self) -> Ready:
        return Ready(http=self.ready) if isinstance(self.ready, str) else self.ready


class AppService(Service, frozen=True):
    path: str | None = None
    seed: str | None = None
    window: Literal["webkitgtk", "chromium"] | None = None
    display: bool = False


class BrowserSettings(Table, frozen=True):
    engine: Literal["chromium", "firefox", "webkit"] | None = None
    executable: str | None = None
    args: list[str] = []
    headless: bool = True
    loopback_only: bool = False
    viewport: tuple[Pixels, Pixels] | None = None
    device: str | None = None
    locale: str | None = None
    timezone: str | None = None
    color_scheme: str | None = None
    permissions: list[str] = []
    geolocation: tuple[Latitude, Longitude] | None = None
    timeout: Seconds = 5


class EventSettings(Table, frozen=True):
    name_fields: Annotated[list[str], Meta(min_length=1)] = field(
        default_factory=lambda: ["type", "event"]
    )
    bridge: str | None = None
    ignore: list[str] = []
    limit: Annotated[int, Meta(ge=1, le=1_000_000)] = 5000


class StateSettings(Table, frozen=True):
    databases: list[str] | None = None
    save: Command | None = None
    restore: Command | None = None
    needs: list[str] | None = None
    ignore: list[str] = []
    ignore_indexeddb: list[str] = []
    folder: str | None = None
    between_tests: Literal["restore", "restart"] | None = None


class Database(Table, frozen=True):
    engine: str
    env: dict[str, Any] | None = None


class RowSettings(Table, frozen=True):
    ignore: list[str] = []
    mask: list[str] = []


class Seed(Table, frozen=True):
    steps: list[str] | None = None
    script: str | None = None
    inputs: list[str] = []


class Generator(Table, frozen=True):
    """A program of the project's that writes files."""

    command: Command | None = None
    cwd: str = "."
    env: dict[str, Any] = {}
    timeout: Seconds = 300


class Case(Table, frozen=True):
    command: Command | None = None
    data: dict[str, Any] = {}


class Fixtures(Generator, frozen=True):
    cases: dict[str, Case] = {}
    inputs: list[str] = []
    requires: list[str] = []
    epoch: Annotated[int, Meta(ge=0, lt=2**32)] = 1_704_067_200  # The start of 2024.


class Bindings(Generator, frozen=True):
    output: str | list[str] = []
    include: list[str] = field(default_factory=lambda: ["*"])
    ignore: list[str] = []

    @property
    def outputs(self) -> list[str]:
        return [self.output] if isinstance(self.output, str) else self.output


class ComponentSettings(Table, frozen=True):
    folder: str | None = None
    url: Annotated[str, Meta(pattern=r"^https?://[^/]")] | None = None
    base: Annotated[str, Meta(pattern=r"^/")] = "/"
    head: str = ""
    bridges: list[DottedName] = []
    subscribers: list[DottedName] = []
    keep_frame: bool = False
    reset: str | None = None


class Config(Table, frozen=True):
    """A project's settings. Relative paths start at `folder`."""

    folder: Path
    file: Path | None = None
    app: AppService = AppService()
    browser: BrowserSettings = BrowserSettings()
    events: EventSettings = EventSettings()
    state: StateSettings = StateSettings()
    rows: RowSettings = RowSettings()
    components: ComponentSettings = ComponentSettings()
    databases: dict[str, Database] = {}
    services: dict[str, Service] = {}
    seeds: dict[str, Seed] = {}
    fixtures: dict[str, Fixtures] = {}
    bindings: dict[str, Bindings] = {}

    @property
    def all_services(self) -> dict[str, Service]:
        return {**self.services, "app": self.app}


def key_of(service: str) -> str:
    return "app" if service == "app" else f"services.{service}"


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
    checked = asdict(_convert("app", given, AppService))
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
    kinds = get_type_hints(Config)
    del kinds["folder"], kinds["file"]  # Each other field is a table, or a dict of named ones.
    found: dict[str, Any] = {}
    for key, table in document.items():
        if key in AppService.__struct_fields__:
            raise UiqaError(f"{key}: belongs under [app]")
        if key not in kinds:
            raise _unknown(key, ["version", *kinds])
        named = get_args(kinds[key])
        found[key] = _named(key, table, named[1]) if named else _convert(key, table, kinds[key])
    return found


_T = TypeVar("_T")


def _named(key: str, named: object, kind: type[_T]) -> dict[str, _T]:
    converted = {}
    for name, table in _convert(key, named, dict).items():
        checked_name(f"{key}: the name", name)
        if kind is Fixtures and isinstance(table, dict):  # msgspec would not say which case.
            _named(f"{key}.{name}.cases", table.get("cases", {}), Case)
        converted[name] = _convert(f"{key}.{name}", table, kind)
    return converted


def _convert(key: str, value: object, kind: type[_T]) -> _T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        key += where.rstrip("`")
        if unknown := re.match(r"Object contains unknown field `(.*)`", problem, re.S):
            table: Any = Ready if key.endswith(".ready") else kind
            raise _unknown(f"{key}.{unknown[1]}", list(table.__struct_fields__)) from None
        problem = problem.replace("object", "table").replace(" | null", "")
        raise UiqaError(f"{key}: {problem[0].lower()}{problem[1:]}") from None


def _unknown(key: str, known: list[str]) -> UiqaError:
    close = difflib.get_close_matches(key.rpartition(".")[2].lower(), known, 1)
    hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}"
    return UiqaError(f"{key}: unknown key. {hint}")


def _check(config: Config) -> None:
    _check_browser(config.browser)
    if "app" in config.services:
        raise UiqaError("services.app: that name is taken by [app]")
    for name in config.databases.keys() & {*config.all_services, "window"}:
        raise UiqaError(f"databases.{name}: that name is taken, and {{{name}.url}} with it")
    for name, database in config.databases.items():
        _check_env(f"databases.{name}", database.env or {})
    for name, service in config.all_services.items():
        _check_service(name, service, list(config.all_services))
    try:
        graphlib.TopologicalSorter({n: s.needs for n, s in config.all_services.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise UiqaError(f"{key_of(cycle[0])}.needs: a cycle, {' -> '.join(cycle)}") from None
    if (config.state.save is None) != (config.state.restore is None):
        raise UiqaError("state.save and state.restore: give both or neither")
    for pattern in config.state.ignore:
        if pattern.removeprefix("{home}/").startswith(("/", "./", "../", "{")):
            raise UiqaError(f'state.ignore: {pattern!r} must start at the home, as "cache" does')
    for need in config.state.needs or ():
        if config.state.save is None:
            raise UiqaError("state.needs names what state.save needs, and there is no state.save")
        if need not in config.services:
            known = ", ".join(config.services) or "none"
            raise UiqaError(f"state.needs: there is no [services.{need}]. There are: {known}")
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


def _check_browser(browser: BrowserSettings) -> None:
    """The names of devices, zones and permissions are checked when a browser is launched."""
    if browser.color_scheme not in (None, "light", "dark"):
        raise UiqaError(
            f'browser.color_scheme: give "light" or "dark", not {browser.color_scheme!r}'
        )
    if browser.locale is not None and not re.fullmatch(_LANGUAGE_TAG, browser.locale):
        meant = browser.locale.partition(".")[0].replace("_", "-")
        example = meant if re.fullmatch(_LANGUAGE_TAG, meant) else "de-DE"
        raise UiqaError(
            f"browser.locale: {browser.locale!r} is not a language tag such as {example!r}"
        )


def _check_fixtures(key: str, fixtures: Fixtures) -> None:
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


def _check_service(name: str, service: Service, names: list[str]) -> None:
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
