"""What the library needs of whatever runs the tests: pytest, Django's runner or plain Python.

A golden is declared when its module is imported, so it cannot be handed a harness. A test runner
installs its own for as long as it runs, and the library asks for the `current` one.
"""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from dbfixtures._errors import GoldenError

log = logging.getLogger("dbfixtures")

REUSE_MODES = ("on", "off", "verify")
STARTED = time.clock_gettime(time.CLOCK_REALTIME) - time.thread_time()
"""Close to the start of this process, and not before it."""


class Harness:
    """Plain Python, where the environment holds the options and notes go to the log."""

    pytest_config: Any = None

    def __init__(self, run_id: str | None = None) -> None:
        self.run_id = run_id
        """Workers are given their controller's, so that they count as one run."""

    def option(self, name: str) -> Any:
        """Return what the runner's command line says of "rebuild" or "reuse"."""

    @property
    def rebuild(self) -> bool:
        asked = os.environ.get("DBFIXTURES_REBUILD", "") not in ("", "0")
        return asked or bool(self.option("rebuild"))

    @property
    def reuse(self) -> str:
        mode = self.option("reuse") or os.environ.get("DBFIXTURES_REUSE") or "on"
        if mode not in REUSE_MODES:
            raise GoldenError(f"DBFIXTURES_REUSE must be on, off or verify, not {mode!r}")
        return mode

    def tell(self, note: str) -> None:
        """Give the user a line, such as why a golden was rebuilt."""
        log.info(note)

    def admit(self, golden: str, *, is_current: bool) -> None:
        """Raise if the test may not use this golden. A current one is not superseded."""

    def lending(self, loan: "Loan") -> contextlib.AbstractContextManager[object]:
        """Hear of a clone for as long as it exists."""
        return contextlib.nullcontext()

    def share(self, database: object) -> None:
        """Hear that every test uses this clone, and that an app keeps connections to it."""

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        _installed.append(self)  # pytest can run inside pytest.
        try:
            yield
        finally:
            _installed.remove(self)


class Loan(NamedTuple):
    """A clone that a test has been given."""

    database: object
    golden: str
    is_current: bool
    keep: Callable[[str], str]
    """Saves it as the evidence of this failure, and returns a line that says where it is."""


_installed = [Harness()]


def current() -> Harness:
    return _installed[-1]


def new_id() -> str:
    """Return 60 random bits in hex, which also fit a PostgreSQL advisory lock."""
    return os.urandom(8).hex()[:15]
