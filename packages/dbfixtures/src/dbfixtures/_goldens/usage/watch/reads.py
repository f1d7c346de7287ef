"""The hooks that see files, folders, modules, sockets and variables being used."""

import glob
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

from .causes import Cause, is_pythons_own, real_stat, report, stamp, tell

_SEARCHING = {"gettext", "shutil", "urllib"}
"""The files that these open count, but not the variables by which they find them."""
_FINDER = "importlib._bootstrap_external"
_SOURCES = (".py", ".pyc")
"""The finder's reads of these show as modules instead."""


class _Sweep(threading.local):
    place: tuple[int, int] | None = None
    """The frame and the instruction that are going through all variables."""


_sweep = _Sweep()


def matches(pattern: str) -> list[str]:
    """Also match hidden files, as pathlib does."""
    folder, name = os.path.split(pattern)
    patterns = [pattern, os.path.join(folder, f".{name}")] if name.startswith("*") else [pattern]
    return sorted(match for each in patterns for match in glob.glob(each, recursive=True))


def _opened(cause: Cause, given: Any, mode: object, flags: int) -> None:
    if flags & (os.O_EXCL | os.O_TRUNC):  # `tempfile` opens a folder so, for a file with no name.
        return None if os.path.isdir(given) else _made(cause, given)
    if cause.is_tool or not (path := cause.path(given)):
        return None
    if _FINDER in cause.through and path.endswith(_SOURCES):
        return None
    if "importlib.metadata" in cause.through and "-info" not in path:
        return None  # It tries each entry of the search path as a zip file.
    if not flags & os.O_WRONLY:
        cause.tell("file", path, stamp(path))
    if flags & (os.O_WRONLY | os.O_RDWR):
        cause.tell("changed", path)


def _made(cause: Cause, given: Any, *rest: object) -> None:
    if isinstance(given, str | bytes | os.PathLike):
        cause.tell("made", os.path.abspath(os.fsdecode(given)))


def _made_folder(cause: Cause, given: Any, *rest: object) -> None:
    if stamp(given) is None:
        _made(cause, given)


def _moved(cause: Cause, source: Any, target: Any, *rest: object) -> None:
    if os.path.isfile(source):
        _opened(cause, source, "r", os.O_RDWR)
        _made(cause, target)


def _removed(cause: Cause, given: Any, *rest: object) -> None:
    cause.tell("changed", os.path.abspath(os.fsdecode(given)))


def _is_searching(cause: Cause) -> bool:
    """Whether it looks for a module, for a distribution, or for a pattern that is reported."""
    globbing = "glob" in cause.through or not cause.functions.isdisjoint(("glob", "rglob"))
    return globbing or not cause.through.isdisjoint((_FINDER, "importlib.metadata", "gettext"))


def _listed(cause: Cause, given: Any) -> None:
    if not (cause.is_tool or _is_searching(cause)) and (path := cause.path(given or ".")):
        cause.tell("listing", path, os.listdir(path) if os.path.isdir(path) else None)


def _globbed(cause: Cause, folder: Any, pattern: Any) -> None:
    whole = os.path.join(glob.escape(os.fsdecode(folder or "")), os.fsdecode(pattern))
    if not cause.is_tool and cause.path(whole):
        whole = os.path.join(glob.escape(os.getcwd()), whole)
        cause.tell("glob", os.path.normpath(whole), matches(os.path.normpath(whole)))


def _asked_for(cause: Cause, given: Any) -> None:
    if not (cause.is_tool or _is_searching(cause)) and (path := cause.path(given)):
        cause.tell("exists", path)


def _loaded(cause: Cause, file: Any) -> None:
    if isinstance(file, str) and not file.startswith("<"):
        path = os.path.abspath(file)
        if not is_pythons_own(path):
            tell(("module", path, stamp(path)), path)


def _connected_to_sqlite(cause: Cause, given: Any) -> None:
    name = os.fsdecode(given)
    if name.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        name = "" if "mode=memory" in name else unquote(urlsplit(name).path)
    if not cause.is_tool and name not in ("", ":memory:") and (path := cause.path(name)):
        cause.tell("database" if stamp(path) else "made", path)


def _connected(cause: Cause, _: object, address: Any) -> None:
    if not cause.is_tool:
        cause.tell(
            "socket", str(address[1]) if isinstance(address, tuple) else os.fsdecode(address)
        )


def is_routine(event: str, arguments: tuple[Any, ...], caller: FrameType) -> bool:
    """Pick out, cheaply, the many events of each import that tell nothing."""
    if event == "import":
        return arguments[1] is None  # It has a file only if that is an extension.
    if event == "exec":
        file = getattr(arguments[0], "co_filename", "<")
        return file.startswith("<") or is_pythons_own(file)
    if caller.f_globals.get("__name__") != _FINDER:
        return False
    return event == "os.listdir" or (event == "open" and str(arguments[0]).endswith(_SOURCES))


HANDLERS: dict[str, Callable[..., Any]] = {
    "open": _opened,
    "os.mkdir": _made_folder,
    "os.rename": _moved,
    "os.link": _moved,
    "os.remove": _removed,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "glob.glob/2": lambda cause, pattern, _, folder, __: _globbed(cause, folder, pattern),
    "pathlib.Path.glob": _globbed,
    "pathlib.Path.rglob": lambda cause, folder, pattern: _globbed(cause, folder, f"**/{pattern}"),
    "exec": lambda cause, code: _loaded(cause, getattr(code, "co_filename", None)),
    "import": lambda cause, _, extension, *rest: _loaded(cause, extension),
    "sqlite3.connect": _connected_to_sqlite,
    "socket.connect": _connected,
}


def _read_variable(cause: Cause, name: Any, value: Any) -> None:
    frame = cause.frame
    swept = frame is not None and _sweep.place == (id(frame), frame.f_lasti)
    if not (swept or cause.is_tool or not _SEARCHING.isdisjoint(cause.through)):
        cause.tell("variable", os.fsdecode(name), None if value is None else os.fsdecode(value))


def _read_environment(cause: Cause) -> None:
    if cause.frame is not None and not cause.is_tool and _SEARCHING.isdisjoint(cause.through):
        _sweep.place = id(cause.frame), cause.frame.f_lasti
        cause.tell("environment", "")


class Environment(os._Environ):  # type: ignore[type-arg]  # noqa: SLF001
    def __getitem__(self, name: Any) -> Any:
        value = None
        try:
            return (value := super().__getitem__(name))
        finally:
            report(_read_variable, name, value)

    def __iter__(self) -> Iterator[Any]:
        report(_read_environment)
        return super().__iter__()


class LastFinder:
    """It stands last in `sys.meta_path`, so it is asked only for the modules that are missing."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        folder = next(iter(path or ()), None)
        report(lambda cause: cause.is_tool or cause.tell("missing", name, folder))


class Stat:
    """Stands in for `os.stat`. Like a built-in function, it does not become a method."""

    __name__ = "stat"

    def __call__(self, path: Any, *arguments: Any, **options: Any) -> os.stat_result:
        if options.get("dir_fd") is None:
            report(_asked_for, path)
        return real_stat(path, *arguments, **options)

    def __eq__(self, other: object) -> bool:  # For `os.stat in os.supports_fd` and its like.
        return other is self or other is real_stat

    def __hash__(self) -> int:
        return hash(real_stat)
