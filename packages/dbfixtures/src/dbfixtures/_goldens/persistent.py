"""Opening a golden's persistent clone. The golden is needed only to fill it and to reset it."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from dbfixtures._engines.interface import D_co, Opened, PersistentEngine
from dbfixtures._engines.residence import explained, occupied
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
                residence.note(inputs=order.used)

        engine.admit(residence)
        if not residence.is_filled:
            refill(residence.install)
        change, inputs = _edit_since(residence.record.get("inputs", ""), new_order)
        if change is not None:  # Before the opening, which that change may cause to fail.
            log.warning(
                "golden %r has changed (%s), and its database in %s stays as it is. To start "
                "afresh, remove that folder while the database is closed, or call its reset().",
                golden,
                change,
                residence.path,
            )
        with contextlib.closing(engine.open(residence, refill)) as clone:
            if change is not None:
                with explained(residence.path):
                    residence.note(inputs=inputs)  # So that each change is told once.
            yield clone, residence.path


def _edit_since(inputs: str, new_order: Callable[[], BuildOrder]) -> tuple[str | None, str]:
    try:
        return new_order().edit_since(inputs)
    except GoldenError as error:  # An input is gone, say. The data does not depend on it.
        return str(error), inputs
