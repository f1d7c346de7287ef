"""Mending Playwright's snapshot: links that `goto` can open, and no passwords."""

import contextlib
import json
import re

from playwright.sync_api import Error, Page

from uiqa._engines.playwright_internals import wording
from uiqa._secrets.secrets import Secrets
from uiqa._stores.origins import path_or_url

_REF = re.compile(r"\[ref=((f\d+)?e\d+)\]")
_LINK = re.compile(r"(\s*- /url: )(.*)")
_FILLED_FIELD = re.compile(r"^\s*- '?(textbox|searchbox|combobox|spinbutton)\b.*:( |$)", re.M)
_RESOLVE = """(element, links) => links.map((link) => {
  try {
    return new URL(link, element.baseURI).href;
  } catch {
    return link;
  }
})"""
# This takes half the time of a locator.
_PASSWORDS = """(function within(root) {
  return [...root.querySelectorAll("*")].flatMap((each) =>
    each.shadowRoot ? within(each.shadowRoot) : each.type === "password" ? [each.value] : []);
})(document).filter((value) => typeof value === "string").join("\\n")"""


def with_usable_links(page: Page, tree: str, origin: str) -> str:
    """Playwright gives a link as the page or its frame would read it, and `goto` has neither."""
    if "/url: " not in tree:
        return tree
    lines = tree.split("\n")
    holders: list[tuple[int, str, str]] = []  # The indent, frame and ref of what a line is inside.
    links: dict[str, tuple[str, dict[int, str]]] = {}
    for number, line in enumerate(lines):
        indent = len(line) - len(line.lstrip())
        holders = [each for each in holders if each[0] < indent]
        if link := _LINK.fullmatch(line):
            _, frame, ref = holders[-1] if holders else (0, "", "")
            links.setdefault(frame, (ref, {}))[1][number] = _unquoted(link[2])
        elif refs := _REF.findall(line):
            holders.append((indent, refs[-1][1], refs[-1][0]))
    for ref, given in links.values():
        selector = wording.selector_of(ref) if ref else ":root"
        with contextlib.suppress(Error):  # Its document has gone, and its refs with it.
            resolved = page.eval_on_selector(selector, _RESOLVE, list(given.values()))
            for number, address in zip(given, resolved, strict=True):
                start = lines[number].partition("/url: ")[0]
                lines[number] = f"{start}/url: {_for_goto(address, origin)}"
    return "\n".join(lines)


def _unquoted(value: str) -> str:
    with contextlib.suppress(ValueError):  # YAML has escapes that JSON lacks.
        return str(json.loads(value)) if value.startswith('"') else value
    return value[1:-1]


def _for_goto(address: str, origin: str) -> str:
    address = path_or_url(address, origin)
    return address.replace("{", "%7B").replace("}", "%7D")  # `goto` fills in placeholders.


def without_secrets(page: Page, tree: str, secrets: Secrets) -> str:
    """A password field may also have been filled by the app, or by a script."""
    for frame in page.frames if _FILLED_FIELD.search(tree) else ():
        with contextlib.suppress(Error):
            for value in frame.evaluate(_PASSWORDS).split("\n") if frame.url else ():
                secrets.add(value, everywhere=False)
    return secrets.mask(tree)
