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
    from uiqa._api.app import App, Events
    from uiqa._api.start import start
    from uiqa._api.state import State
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

    def __getattr__(name: str) -> object:
        from uiqa._common.exports import load

        return load(globals(), name)

    def __dir__() -> list[str]:
        return __all__
