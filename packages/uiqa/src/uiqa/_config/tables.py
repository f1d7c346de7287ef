"""The tables of uiqa.toml, with the type and the default of each key."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

FILE_NAME = "uiqa.toml"

Command = str | list[str]
DottedName = Annotated[str, Meta(pattern=r"^[\w$]+(\.[\w$]+)*$")]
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
    viewport: tuple[Pixels, Pixels] = (1280, 800)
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
    folder: str | None = None
    between_tests: Literal["restore", "restart"] | None = None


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
    services: dict[str, Service] = {}
    browser: BrowserSettings = BrowserSettings()
    events: EventSettings = EventSettings()
    state: StateSettings = StateSettings()
    seeds: dict[str, Seed] = {}
    fixtures: dict[str, Fixtures] = {}
    bindings: dict[str, Bindings] = {}
    components: ComponentSettings = ComponentSettings()

    @property
    def all_services(self) -> dict[str, Service]:
        return {**self.services, "app": self.app}


def key_of(service: str) -> str:
    return "app" if service == "app" else f"services.{service}"
