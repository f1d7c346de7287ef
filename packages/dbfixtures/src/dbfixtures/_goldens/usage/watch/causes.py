"""Finding out who made a call, and telling the listeners of it."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

Event = tuple[str, str, Any]
Listener = Callable[[Event, str | None], None]
"""Gets an event, and the file of the module whose import caused it."""

listeners: list[Listener] = []
real_stat = os.stat

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PROGRAMS = os.path.dirname(sys.executable)
_SYSTEM_STATE = ("/proc/", "/sys/", "/dev/")

# What these modules read serves themselves, and shapes no database.
_TOOLS = {"_pytest", "pluggy", "coverage", "hypothesis"}
_TOOLS |= {"dbfixtures", "dbfixtures_app", "dbfixtures_watch"}
_DELEGATE = "dbfixtures._goldens.usage.delegation"
# These act for their caller, as `load_fixture` and the wrappers around `sqlite3.connect` do.
_HELPERS = tuple(
    f"dbfixtures.{name}"
    for name in ("_fixture_files", "_leaks", "_engines.sqlite", "_goldens.usage.tracing")
)
_SELF_SERVING = {
    "argparse", "ctypes", "inspect", "linecache", "locale", "mimetypes", "multiprocessing",
    "platform", "site", "ssl", "sysconfig", "tempfile", "unittest", "uuid",
    "zipimport", "_colorize",
}  # fmt: skip


class _Thread(threading.local):
    busy = False


_thread = _Thread()


def stamp(path: str) -> list[int] | None:
    try:
        status = real_stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]


def is_pythons_own(path: str) -> bool:
    """Whether it is in the standard library, or is the script that starts an installed program."""
    if path.startswith(_STANDARD_LIBRARY):
        return "-packages" not in path[len(_STANDARD_LIBRARY) :]
    return path.rpartition(os.sep)[0] == _PROGRAMS


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """What the hooks and the listeners read themselves is not reported."""
    before, _thread.busy = _thread.busy, True
    try:
        yield
    finally:
        _thread.busy = before


def tell(event: Event, owner: str | None) -> None:
    for listener in listeners.copy():
        listener(event, owner)


class Cause:
    """Who made a call: the standard modules that it passed through, and the code above them."""

    def __init__(self, frame: FrameType | None) -> None:
        self.through: set[str] = set()
        self.functions: set[str] = set()
        self.is_tool = False
        while frame is not None:
            name = str(frame.f_globals.get("__name__"))
            package = name.partition(".")[0]
            if frame.f_globals.get("__package__") != __package__ and not name.startswith(_HELPERS):
                if package not in sys.stdlib_module_names:
                    self.is_tool = package in _TOOLS and name != _DELEGATE
                    break
                self.through |= {name, package}
                self.functions.add(frame.f_code.co_name)
                if frame.f_code.co_name == "<module>":
                    self.is_tool = True
                    break
            frame = frame.f_back
        self.frame = frame
        self.is_tool = self.is_tool or not _SELF_SERVING.isdisjoint(self.through)

    def tell(self, kind: str, name: str, seen: Any = None) -> None:
        tell((kind, name, seen), self._importer())

    def _importer(self) -> str | None:
        frame = self.frame
        while frame is not None:
            code = frame.f_code
            at_start = code.co_name in ("<module>", "pytest_configure", "pytest_sessionstart")
            if at_start and not code.co_filename.startswith("<"):
                return os.path.abspath(code.co_filename)
            if str(frame.f_globals.get("__name__")).startswith(("_pytest", "unittest")):
                break
            frame = frame.f_back
        return None

    def path(self, given: Any) -> str | None:
        """Return the absolute path, unless it is a descriptor or is no part of any project."""
        if not isinstance(given, str | bytes | os.PathLike):
            return None
        text = os.fsdecode(given)
        path = os.path.realpath(text) if ".." in text.split(os.sep) else os.path.abspath(text)
        if f"{path}/".startswith(_SYSTEM_STATE) or is_pythons_own(path):
            return None
        if not os.path.isabs(text):
            self.tell("cwd", os.getcwd())
        return path


def report(handler: Callable[..., None], *arguments: Any) -> None:
    if listeners and not _thread.busy:
        _thread.busy = True
        try:
            handler(Cause(sys._getframe(1)), *arguments)
        except (OSError, ValueError, TypeError):
            pass  # The call is mistaken, and is about to raise an error of its own.
        finally:
            _thread.busy = False
