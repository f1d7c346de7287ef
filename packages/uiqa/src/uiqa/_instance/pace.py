"""What happens around each action of a spec on its plain Playwright `Page`."""

from contextlib import AbstractContextManager

from uiqa._engines.playwright_internals.patching import before_each_action
from uiqa._instance.instance import Instance


def paced(instance: Instance) -> AbstractContextManager[None]:
    return before_each_action(instance.events.mark)
