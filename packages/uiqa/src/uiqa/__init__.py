"""Start any app headless, drive it, await its events, and keep the run as a test."""

__all__ = [
    "App",
    "Components",
    "Control",
    "Event",
    "Events",
    "FixtureSet",
    "State",
    "UiqaError",
    "assert_accessible",
    "fixture_set",
    "start",
]

TYPE_CHECKING = False  # Importing `typing` would slow every command by several milliseconds.
if TYPE_CHECKING:
    from uiqa._api.start import start
    from uiqa._audit.audit import assert_accessible
    from uiqa._components.components import Components
    from uiqa._control import Control
    from uiqa._errors import UiqaError
    from uiqa._events.log import Events
    from uiqa._events.messages import Event
    from uiqa._fixture_sets.sets import FixtureSet, fixture_set
    from uiqa._instance.instance import App
    from uiqa._instance.states import State
else:
    # The command line, pytest and an app that mounts `Control` all import this, and none of them
    # should pay for Playwright.
    _MODULES = {
        "App": "_instance.instance",
        "Components": "_components.components",
        "Control": "_control",
        "Event": "_events.messages",
        "Events": "_events.log",
        "FixtureSet": "_fixture_sets.sets",
        "State": "_instance.states",
        "UiqaError": "_errors",
        "assert_accessible": "_audit.audit",
        "fixture_set": "_fixture_sets.sets",
        "start": "_api.start",
    }

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return getattr(__import__(f"uiqa.{_MODULES[name]}", fromlist=[name]), name)
        raise AttributeError(f"module 'uiqa' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
