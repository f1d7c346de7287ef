"""What all the places that store goldens agree on: the format, the label, and what is outdated."""

import dataclasses
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from dbfixtures._run import clock

FORMAT = 1
"""Part of every key and of the cache's path. Raise it when a stored golden's meaning changes."""

FAILURES_KEPT = 10
DAYS_KEPT = 30
_VERSIONS_KEPT = 3


@dataclass(frozen=True)
class Label:
    """What is recorded of a stored golden."""

    key: str
    """32 hex digits. They begin with the recipe's, and the rest tell its builds apart."""
    name: str
    engine: str
    file: str
    family: str
    run: str
    used: float
    record: str = ""
    """What the build used, packed. A golden that lasts for one run has none."""
    contents: str = ""
    """A hash of the names and sizes in its folder, which shows a damaged copy."""

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @staticmethod
    def parse(text: str | None) -> "Label | None":
        try:
            found = json.loads(text or "")
            names = found.keys() & {field.name for field in dataclasses.fields(Label)}
            return Label(**{n: found[n] for n in names}) if found["format"] == FORMAT else None
        except (ValueError, TypeError, KeyError, AttributeError):
            return None


def outdated(labels: Iterable[Label]) -> list[Label]:
    """Pick the goldens to evict. A few versions of each stay, for switching between branches."""
    families: dict[str, list[Label]] = {}
    for label in sorted(labels, key=lambda label: -label.used):
        families.setdefault(label.family, []).append(label)
    oldest = clock.now() - DAYS_KEPT * 86400
    return [
        label
        for family in families.values()
        for rank, label in enumerate(family)
        if rank >= _VERSIONS_KEPT or label.used < oldest
    ]


def root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    chosen = os.environ.get("DBFIXTURES_CACHE") or Path(home, "dbfixtures")
    return Path(chosen).expanduser().absolute() / f"v{FORMAT}"


def empty_servers() -> Path:
    """Return the folder that holds the data folders of new servers, which are slow to make."""
    return root() / "servers"
