"""What a golden needs of an engine."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from dbfixtures._cache import Label
from dbfixtures._database import Database
from dbfixtures._recipe import Key

D_co = TypeVar("D_co", bound=Database, covariant=True)


class Source(Protocol[D_co]):
    """A built golden, as one process has it."""

    def clone(self) -> D_co: ...


@dataclass(frozen=True)
class Order:
    """All that an engine needs to find a golden, or to build it."""

    key: Key
    label: Label
    parent: "Order | None"
    fill: Callable[[Path | str], None]
    """Runs the builder on a draft."""
    check: Callable[[Source[Database]], None]
    """Raises unless the finished draft is fit to be stored."""


class Engine(Protocol[D_co]):
    name: str

    def version(self) -> str: ...
    def obtain(self, order: Order) -> Source[D_co]: ...
