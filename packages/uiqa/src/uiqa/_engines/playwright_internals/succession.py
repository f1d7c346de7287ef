"""Letting a `Page` stand for the page of a window that has taken its own window's place."""

from playwright.sync_api import Page


def hand_over(old: Page, new: Page) -> None:
    """A `Page` is a thin wrapper, and all that ties it to one page is in its attributes."""
    old.__dict__ = new.__dict__
