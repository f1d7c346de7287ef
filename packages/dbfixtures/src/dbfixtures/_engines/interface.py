"""What an engine provides, and what it is given. A database's address is a path or a URL."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from dbfixtures._engines.database import Database
from dbfixtures._engines.reader import Reader
from dbfixtures._engines.residence import Residence
from dbfixtures._engines.storage import Label

D_co = TypeVar("D_co", bound=Database, covariant=True)


Refill: TypeAlias = Callable[[Callable[[Path], None]], None]
"""Copies the golden as it is now into a draft, and calls a function that puts that in place."""


class Opened(Protocol[D_co]):
    """A clone of either kind, as its owner holds it."""

    @property
    def database(self) -> D_co:
        """What a test is given."""

    @property
    def address(self) -> Path | str:
        """What a builder or an opener is given."""

    def close(self) -> None: ...


class Clone(Opened[D_co], Protocol[D_co]):
    """A clone that is thrown away when it is closed."""

    def keep(self, folder: Path) -> None:
        """Save the content as evidence."""


class Source(Protocol[D_co]):
    """A built golden, as one process has it."""

    def clone(self) -> Clone[D_co]: ...


class Order(Protocol):
    """All that an engine needs to find a golden, or to build it."""

    name: str
    recipe: str
    """A hash of all that is known before the build. Every stored build's key begins with it."""

    @property
    def parent(self) -> "Order | None": ...

    def in_cache(self, build: Callable[[Path], None]) -> AbstractContextManager[Path]:
        """Give the folder of a golden that is files, which `build` fills if need be."""

    def pick(self, stored: Iterable[Label]) -> Label | None:
        """Choose the stored golden that is still right. With none, it has to be built."""

    def fill(self, address: Path | str) -> None:
        """Run the builder on a draft."""

    def check(self, draft: Source[Database]) -> None:
        """Raise unless the finished draft is fit to be stored."""

    def built(self) -> Label:
        """Return the label for the build that has just passed its checks."""


class Engine(Protocol[D_co]):
    name: str

    def version(self) -> str: ...
    def obtain(self, order: Order) -> Source[D_co]: ...


class PersistentEngine(Protocol[D_co]):
    """What an engine does for a clone that lives in a folder of the user's."""

    @property
    def builder(self) -> Engine[D_co]:
        """The engine by which the golden is built."""

    def admit(self, residence: Residence) -> None:
        """Raise if this engine cannot use the folder, or the data in it."""

    def copy_golden(self, order: Order, draft: Path) -> None: ...
    def open(self, residence: Residence, refill: Refill) -> Opened[D_co]: ...


class Place(NamedTuple):
    """The parts of a URL."""

    parts: Mapping[str, str]
    """The name, host, port, user and password, as far as the URL has them."""
    options: Mapping[str, Any]
    """The rest, as the keywords of the driver that Django uses."""
    sqlalchemy_url: Callable[[str | None], str]


class Shelf(Protocol):
    """What dbfixtures stores on a shared server."""

    def labels(self) -> list[Label]: ...

    def sweep(self, *, everything: bool = False) -> int:
        """Drop what dead runs left and what is outdated, or all that is not in use. Count them."""

    def copy_of(self, label: Label) -> AbstractContextManager[str | None]:
        """Give the URL of a copy of a golden, or None if that has been damaged."""


class Servers(NamedTuple):
    """What only an engine with a server provides."""

    place: Callable[[str], Place]
    shelf: Callable[[str], AbstractContextManager[Shelf]]
    """Takes the URL of the shared server."""


class Drafts(Protocol):
    """What a builder of our own asks about a draft. A module provides it."""

    def visit(self, draft: Any, /) -> None:
        """Open the draft, since a golden whose builder never did so is refused."""

    def commits_from_now_on(self, draft: Any, /) -> Callable[[], bool]:
        """Return a function that says whether anything has been committed to an empty draft."""

    def unfinished(self, draft: Any, /) -> AbstractContextManager[list[str]]:
        """Give a list that, after the block, is empty unless writes were left uncommitted."""


class Driver(NamedTuple):
    """All that the other parts know of one kind of database. Its module calls it `DRIVER`."""

    engine: Callable[..., Engine[Any]]
    """Takes the options of a golden that are this engine's own."""
    persistent: Callable[..., PersistentEngine[Any]]
    """Takes the same options."""
    reading: Callable[..., AbstractContextManager[Reader]]
    """Takes an address, and the keywords `watch_writers` and `sequences`."""
    kept: Callable[[Path], AbstractContextManager[Path | str] | None]
    """Opens the folder that `Clone.keep` filled, unless that is another engine's."""
    copy_of: Callable[[Path, bool], AbstractContextManager[Path | str]]
    """Opens a copy of a golden in the cache. The flag says that it is compared with a dump."""
    shell: Callable[[Any, str | None], int]
    """Runs a statement at an address, or with none a shell, and returns the exit status."""
    drafts: Callable[[], Drafts]
    """Imports that module, which a warm start does without."""
    servers: Servers | None = None
