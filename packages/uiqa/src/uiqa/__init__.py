"""Start any app headless, drive it, await its events, and keep the run as a test."""

__all__ = [
    "App",
    "Call",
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
    from uiqa._api.app import App, Events, State
    from uiqa._api.start import start
    from uiqa._audit.audit import assert_accessible
    from uiqa._components.components import Components
    from uiqa._components.stage import Call
    from uiqa._control import Control
    from uiqa._errors import UiqaError
    from uiqa._events.messages import Event
    from uiqa._fixture_sets.sets import FixtureSet, fixture_set
else:
    # The command line, pytest and an app that mounts `Control` all import this, and none of them
    # should pay for Playwright.
    _MODULES = {
        "App": "_api.app",
        "Call": "_components.stage",
        "Components": "_components.components",
        "Control": "_control",
        "Event": "_events.messages",
        "Events": "_api.app",
        "FixtureSet": "_fixture_sets.sets",
        "State": "_api.app",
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
