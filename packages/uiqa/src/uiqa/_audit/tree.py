"""From an aria snapshot to its controls, and to those that nothing in it tells apart. No I/O."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

CONTROLS = frozenset(
    {"button", "checkbox", "combobox", "link", "listbox", "menuitem", "menuitemcheckbox"}
    | {"menuitemradio", "radio", "searchbox", "slider", "spinbutton", "switch", "tab", "textbox"}
    | {"treeitem"}
)
# A locator picks one of these by its text, as in `get_by_role("listitem").filter(has_text=...)`.
_KNOWN_BY_TEXT = {"listitem", "article", "row"}
# A name that looks like a regular expression is written with no quotes.
_KEY = re.compile(r'(\S+)(?: ("(?:[^"\\]|\\.)*"|/.*/|/))?(?: \[[^\]]*\])*', re.S)

Place = tuple[str, str]
"""A container's role, and its name or text."""


@dataclass(frozen=True)
class Control:
    role: str
    name: str
    url: str | None
    places: tuple[Place, ...]
    """What it is inside of, outermost first."""


def controls(snapshot: str) -> list[Control]:
    # BaseLoader leaves every value as text. YAML forbids a few characters that a page may hold.
    text = yaml.reader.Reader.NON_PRINTABLE.sub("\ufffd", snapshot)
    return list(_controls(yaml.load(text, yaml.BaseLoader) or [], ()))


def _nodes(content: Any) -> Iterator[tuple[str, str, Any]]:
    for entry in content if isinstance(content, list) else ():
        key, inside = next(iter(entry.items())) if isinstance(entry, dict) else (entry, "")
        parts = _KEY.fullmatch(key)
        assert parts, f"Playwright's aria snapshot has a line of a new form: {key!r}"
        name = parts[2] or ""
        yield parts[1], json.loads(name) if name.startswith('"') else name, inside


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return " ".join(
        f"{name} {_text(inside)}" for role, name, inside in _nodes(content) if role[0] != "/"
    )


def _controls(content: Any, places: tuple[Place, ...]) -> Iterator[Control]:
    for role, name, inside in _nodes(content):
        if role in CONTROLS:
            url = next((value for key, _, value in _nodes(inside) if key == "/url"), None)
            yield Control(role, name, url, places)
        label = name or (_text(inside) if role in _KNOWN_BY_TEXT else "")
        yield from _controls(inside, (*places, (role, label)))


def indistinct(namesakes: Sequence[Control]) -> list[int]:
    """Of controls with one role and name, the indexes of those that no container sets apart.

    A control is set apart if a chain of its containers holds no rival. A link to the same target
    is no rival.
    """
    chains = Counter((control.places, control.url) for control in namesakes)
    holders: dict[Place, list[tuple[tuple[Place, ...], str | None]]] = {}
    for chain in chains:
        for place in {*chain[0], *((role, "") for role, _ in chain[0])}:
            holders.setdefault(place, []).append(chain)

    def has_rival(control: Control) -> bool:
        if control.url is None and chains[control.places, None] > 1:
            return True
        near = min((holders[place] for place in control.places), key=len, default=list(chains))
        return any(
            _is_within(control.places, places)
            for places, url in near
            if (places, url) != (control.places, control.url)
            and (url is None or url != control.url)
        )

    return [index for index, control in enumerate(namesakes) if has_rival(control)]


def _is_within(chain: Sequence[Place], places: Sequence[Place]) -> bool:
    """A container with no name is found by its role alone, and so stands for any of that role."""
    rest = iter(places)
    return all(any(r == role and name in ("", n) for r, n in rest) for role, name in chain)
