"""Telling a mistyped selector from one whose element is really absent.

A selector is suspect if it has a name that no page of this browser has ever had, and if it matches
something once that name is replaced by one that is a single slip away.
"""

import re
from collections.abc import Iterator, Sequence, Set
from importlib.resources import files

from playwright.sync_api import BrowserContext, Frame

_NAMES = files(__package__).joinpath("names.js").read_text("utf-8")
_NAME = re.compile(r"[#.]?[\w-]+")
_SHORTEST = 4  # Too many shorter names are one letter from each other, as `ol` is from `ul`.


class Names:
    """The names that the pages of one test, or of one run, have had."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def forget(self) -> None:
        self._seen.clear()

    def watch(self, context: BrowserContext) -> None:
        context.expose_function("__uiqaNames", lambda names: self._seen.update(names.split()))
        context.add_init_script(f"(\n{_NAMES})((names) => __uiqaNames(names).catch(() => {{}}))")

    def corrections(self, selector: str, frames: Sequence[Frame]) -> Iterator[str]:
        present = {name for frame in frames for name in frame.evaluate(_NAMES).split()}
        return corrections(selector, present, self._seen | present)


def corrections(selector: str, present: Set[str], seen: Set[str]) -> Iterator[str]:
    """The selectors that differ from this one by a slip in a name that has never been seen."""
    in_any_case = {name.casefold() for name in seen}
    is_text = re.search(r"text\s*[=(]|name\s*=", selector)
    for found in _NAME.finditer(selector):
        if (typed := found[0]) in seen or len(typed) < _SHORTEST:
            continue
        folded = typed.casefold()
        meant = sorted(name for name in present if name.casefold() == folded)
        if folded not in in_any_case:
            # A button that says Save is no reason to doubt a check that nothing says Saved.
            stem = folded[:-1] if is_text and folded[-1] in "ds" else None
            near = (name for name in present if is_slip(folded, name.casefold()))
            meant += sorted(name for name in near if name.casefold() != stem)
            halves = ((typed[:cut], typed[cut:]) for cut in range(1, len(typed)))
            meant += [f"{a} {b}" for a, b in halves if {a.casefold(), b.casefold()} <= in_any_case]
        for name in meant:
            yield selector[: found.start()] + name + selector[found.end() :]


def is_slip(one: str, other: str) -> bool:
    """Whether one character was added, dropped or changed, or two neighbours were swapped.

    Another number makes another name: `#row-3` is not a slip for `#row-2`.
    """
    if abs(len(one) - len(other)) > 1 or re.sub(r"\d", "", one) == re.sub(r"\d", "", other):
        return False
    same = next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if same is None:
        return True
    one, other = one[same:], other[same:]
    swapped = one[1::-1] + one[2:]
    return other in (one[1:], swapped) or other[1:] in (one, one[1:])
