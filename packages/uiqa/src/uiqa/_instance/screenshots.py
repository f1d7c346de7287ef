"""What a screenshot must paint over."""

import contextlib

from playwright.sync_api import Error, Locator, Page

from uiqa._secrets.secrets import Secrets

_FIELDS = "input:not([type=password]), textarea"
_VALUES = "(fields) => fields.map((field) => field.value)"


def showing_secrets(page: Page, secrets: Secrets) -> list[Locator]:
    """The fields that hold a secret, and the elements that say one."""
    found = []
    for frame in (each for each in page.frames if each.url and secrets):
        with contextlib.suppress(Error):  # It has just gone.
            fields = frame.locator(_FIELDS)
            values = enumerate(fields.evaluate_all(_VALUES))
            found += [fields.nth(index) for index, it in values if secrets.mask_value(it) != it]
            found += map(frame.get_by_text, filter(secrets.is_everywhere, secrets.values()))
    return found
