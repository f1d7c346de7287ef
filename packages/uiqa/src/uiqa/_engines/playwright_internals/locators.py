"""What a locator stands for, without asking the page."""

from playwright.sync_api import Locator


def described(locator: Locator) -> str:
    """Such as `role=button[name="Save"i]`."""
    return selector_of(locator).replace("internal:", "")


def selector_of(locator: Locator) -> str:
    return str(locator._impl_obj._selector)
