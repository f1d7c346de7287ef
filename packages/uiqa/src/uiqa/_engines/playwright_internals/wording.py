"""What uiqa reads from the text of Playwright's errors and locators."""

import re

from playwright.sync_api import Error, Locator

# Playwright's words for a step that is wrong in itself, whatever the page holds.
_MISTAKE = re.compile(
    r"parsing (css )?selector|Unknown (attribute|engine|key)|is not a (valid|legal)"
    r"|[Ii]nvalid (URL|regular expression)|SyntaxError"
)


def is_mistake(message: str) -> bool:
    return bool(_MISTAKE.search(message))


def is_not_a_select(error: Error) -> bool:
    return "not a <select>" in error.message


def is_download(error: Error) -> bool:
    return "Download is starting" in error.message


def of_action(error: Error) -> str:
    """Playwright's message, and of its call log only the last reason for waiting."""
    message, _, log = error.message.partition("\nCall log:")
    reasons = re.findall(r"- ((?:element is not|did not find|<).*)", log)
    message = re.sub(r"^\w+\.\w+: (Error: )?|\n +at .*", "", message).strip()[:2000]
    return _advised("\n".join([message, *reasons[-1:]]))


def of_assertion(error: AssertionError) -> str:
    return _advised(str(error).partition("Call log:")[0].strip())


def of_launch(error: Error) -> str:
    """The browser's own complaints, and not the screenful of its arguments."""
    complaints = dict.fromkeys(re.findall(r"\[err\] (.*)", error.message))
    return "\n".join([error.message.splitlines()[0], *list(complaints)[-10:]])


def _advised(message: str) -> str:
    """Playwright says why it cannot read a selector, but not what it could."""
    if not re.search(r"while parsing (css )?selector", message):
        return message
    examples = """e7, '#save', 'text=Save' or 'role=button[name="Save"]'"""
    return f"{message}\nA target is a ref or a selector, such as {examples}"


def selector_of(ref: str) -> str:
    """The selector for a ref from the last snapshot."""
    return f"aria-ref={ref}"


def code_of(locator: Locator) -> str:
    """Playwright's best locator for the same element, as Python that follows `page.`"""
    return str(locator.normalize())
