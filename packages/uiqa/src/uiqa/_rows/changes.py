"""What a database tells of its changes. No I/O."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

SAMPLES = 3
"""How many of the rows of one change are kept. The others are only counted."""


class Row(NamedTuple):
    key: dict[str, Any]
    """The primary key. It is empty if the table has none."""
    before: dict[str, Any] | None
    """Each column's value, or None for a row that was added."""
    after: dict[str, Any] | None


class Change(NamedTuple):
    table: str
    verb: Literal["added", "changed", "removed", "replaced"]
    """A table that was truncated or rewritten is replaced. `number` is then its size now."""
    number: int
    samples: list[Row]


class Remark(NamedTuple):
    """What a feed must say where it cannot give the rows."""

    table: str
    """It is empty if the remark is about the whole database."""
    text: str


class Feed(Protocol):
    def changes(self) -> Sequence[Change | Remark]:
        """What has been committed since the last call, or since uiqa last restored the data."""
