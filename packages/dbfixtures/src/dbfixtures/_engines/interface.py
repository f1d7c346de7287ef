"""What a golden needs of an engine."""

from pathlib import Path
from typing import Protocol, TypeVar

from dbfixtures._engines.database import Database
from dbfixtures._goldens.cache import Wanted

D_co = TypeVar("D_co", bound=Database, covariant=True)


class Source(Protocol[D_co]):
    """A built golden, as one process has it."""

    def clone(self) -> D_co: ...


class Order(Wanted, Protocol):
    """All that an engine needs to find a golden, or to build it."""

    @property
    def name(self) -> str: ...

    @property
    def parent(self) -> "Order | None": ...

    def fill(self, address: Path | str) -> None:
        """Run the builder on a draft."""

    def check(self, draft: Source[Database]) -> None:
        """Raise unless the finished draft is fit to be stored."""


class Engine(Protocol[D_co]):
    name: str

    def version(self) -> str: ...
    def obtain(self, order: Order) -> Source[D_co]: ...
