"""Where a resource was started."""

import contextlib
import inspect
import itertools
import linecache
import posix
import site
import sysconfig
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

_DEEPEST = 100
_FRAMES_SHOWN = 4
_STANDARD = sysconfig.get_path("stdlib")
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())

# What these start is part of the test run itself, and lives as long as they see fit.
_TOOLS = {
    *("_pytest", "coverage", "dbfixtures", "debugpy", "execnet", "pydevd"),
    *("pytest_asyncio", "pytest_cov", "pytest_timeout", "xdist"),
}
# These keep one helper process or one arena for the life of the interpreter.
_SINGLETONS = {
    ("multiprocessing.resource_tracker", "ensure_running"),
    ("multiprocessing.resource_tracker", "_launch"),
    ("multiprocessing.forkserver", "ensure_running"),
    ("multiprocessing.heap", "malloc"),
}


class Frame(NamedTuple):
    code: CodeType
    line: int
    module: str

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_standard(self) -> bool:
        file = self.code.co_filename
        return file.startswith((_STANDARD, "<frozen ")) and not file.startswith(_INSTALLED)

    @property
    def is_users(self) -> bool:
        installed = self.code.co_filename.startswith(_INSTALLED)
        return not (self.is_standard or installed or self.package in _TOOLS)

    def __str__(self) -> str:
        file = self.code.co_filename
        source = linecache.getline(file, self.line).strip()
        if self.is_users:
            with contextlib.suppress(FileNotFoundError):  # The working directory has been deleted.
                file = file.removeprefix(f"{posix.getcwd()}/")
        return f"{file}:{self.line} in {self.code.co_name}" + (f": {source}" if source else "")


def frames_from(frame: FrameType | None) -> Iterator[Frame]:
    """Walk outwards as far as pytest's hooks, and leave out the checker's own frames."""
    for _ in range(_DEEPEST):
        if frame is None:
            return
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("pluggy."):
            return
        if not module.startswith("dbfixtures._leaks."):
            yield Frame(frame.f_code, frame.f_lineno, module)
        frame = frame.f_back


class Origin:
    """A stack, innermost frame first. It is empty for what C code started."""

    def __init__(self, frames: tuple[Frame, ...] = ()) -> None:
        self.frames = frames

    @classmethod
    def here(cls) -> "Origin":
        return cls(tuple(frames_from(inspect.currentframe())))

    @property
    def is_machinery(self) -> bool:
        if any((frame.module, frame.code.co_name) in _SINGLETONS for frame in self.frames):
            return True
        maker = next((frame for frame in self.frames if not frame.is_standard), None)
        return maker is not None and maker.package in _TOOLS and maker.module != "_pytest.pytester"

    @property
    def is_an_import(self) -> bool:
        return self.is_within("importlib._bootstrap")

    def is_within(self, module: str) -> bool:
        return any(frame.module == module for frame in self.frames)

    def passes_through(self, function: str) -> bool:
        return any(frame.code.co_name == function for frame in self.frames)

    def lines(self) -> list[str]:
        """The call that started it, then the user's own calls that led there."""
        frames = [f for f in self.frames if not f.is_standard and f.package not in _TOOLS]
        if not (frames := frames or list(self.frames)):
            return ["started by C code, so its line is not known"]
        # Trio's frames say as little about a task as asyncio's do.
        frames = list(itertools.dropwhile(lambda f: f.package == "trio", frames)) or frames
        callers = [frame for frame in frames[1:] if frame.is_users][: _FRAMES_SHOWN - 1]
        return [f"started at {frames[0]}", *(f"called from {frame}" for frame in callers)]
