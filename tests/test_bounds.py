"""uiqa allows only the Playwrights that lie between the two that it is tested on.

`make old-playwright` takes its version from the lower bound. Every other run takes the pin.
"""

import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parent.parent
UIQA = tomllib.loads((ROOT / "packages/uiqa/pyproject.toml").read_text())["project"]
(ALLOWED,) = (r.specifier for r in map(Requirement, UIQA["dependencies"]) if r.name == "playwright")
BOUNDS = {each.operator: each.version for each in ALLOWED}
PIN = Version(re.search(r"^playwright==(\S+)", (ROOT / "constraints.txt").read_text(), re.M)[1])


def test_the_range_ends_with_the_pinned_minor_version():
    assert BOUNDS.keys() == {">=", "<"}
    assert PIN in ALLOWED
    assert BOUNDS["<"] == f"{PIN.major}.{PIN.minor + 1}", "change the bound, then run `make lock`"


def test_the_docs_give_the_same_range():
    said = f"Playwright {BOUNDS['>=']} to {PIN.major}.{PIN.minor}"
    assert said in " ".join((ROOT / "docs/uiqa/launch.md").read_text().split())
