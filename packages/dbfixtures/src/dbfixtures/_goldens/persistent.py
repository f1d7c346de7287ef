"""Opening a golden's persistent clone. The golden is needed only to fill it and to reset it."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from dbfixtures._engines.interface import D_co, Opened, PersistentEngine
from dbfixtures._engines.residence import occupied
from dbfixtures._errors import GoldenError
from dbfixtures._goldens.order import BuildOrder
from dbfixtures._run.harness import log

__tracebackhide__ = True


@contextlib.contextmanager
def opened(
    folder: str | os.PathLike[str],
    engine: PersistentEngine[D_co],
    golden: str,
    new_order: Callable[[], BuildOrder],
) -> Iterator[tuple[Opened[D_co], Path]]:
    """Give the clone, and the whole path of its folder."""
    with occupied(folder, engine.builder.name, golden) as residence:

        def refill(install: Callable[[Path], None]) -> None:
            order = new_order()
            with residence.draft() as draft:
                engine.copy_golden(order, draft)
                install(draft)
                residence.note(built_from=order.used)

        engine.admit(residence)
        change = None
        if not residence.is_filled:
            refill(residence.install)
        elif built_from := residence.record.get("built_from"):
            change = _edit_since(built_from, new_order)
        with contextlib.closing(engine.open(residence, refill)) as clone:
            if change is not None:
                log.warning(
                    "golden %r has changed since its database in %s was made (%s). The data is "
                    "opened as it is. To start afresh, call reset() on the database, or remove "
                    "that folder while it is closed.",
                    golden,
                    residence.path,
                    change,
                )
            yield clone, residence.path


def _edit_since(built_from: str, new_order: Callable[[], BuildOrder]) -> str | None:
    try:
        return new_order().edit_since(built_from)
    except GoldenError as error:  # An input is gone, say. The data does not depend on it.
        return str(error)
