"""What a database tells of its changes. No I/O."""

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
    verb: Literal["added", "changed", "removed"]
    number: int
    samples: list[Row]


class Feed(Protocol):
    def changes(self) -> list[Change]:
        """What has been committed since the last call, or since uiqa last restored the data."""
