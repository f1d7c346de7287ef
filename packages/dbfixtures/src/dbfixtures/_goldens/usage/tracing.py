"""Learning which files' code runs in a block, and which loaded modules it imports again."""

import builtins
import contextlib
import importlib.util
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

_TOOL_IDS = (4, 3)
"""The two that `sys.monitoring` does not set aside for debuggers, coverage and profilers."""


@dataclass
class Trace:
    files: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    """The names that were imported. Some are of attributes, and not of modules."""
    complete: bool = True
    """False if a profiler was in the way, so that any loaded code may have run."""
    profile: Any = None

    def ran(self) -> set[str]:
        codes = [entry.code for entry in self.profile.getstats()] if self.profile else []
        return self.files | {code.co_filename for code in codes if isinstance(code, CodeType)}


_lock = threading.Lock()
_hooks = contextlib.ExitStack()
_users: list[Trace] = []


@contextlib.contextmanager
def traced() -> Iterator[Trace]:
    """Builds that overlap share one trace, since a thread can have only one profiler."""
    with _lock:
        trace = _users[0] if _users else Trace()
        if not _users:
            _trace_imports(trace)
            _trace_calls(trace)
        _users.append(trace)
    try:
        yield trace
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _hooks.close()


def _trace_imports(trace: Trace) -> None:
    statement, machinery = builtins.__import__, sys.modules["importlib._bootstrap"]
    function = machinery._gcd_import  # What `import_module` calls, however it was imported itself.  # noqa: SLF001

    def note(name: str, package: str | None, level: int, members: Any) -> None:
        with contextlib.suppress(ImportError, TypeError):
            whole = importlib.util.resolve_name("." * level + name, package)
            trace.modules.update([whole, *(f"{whole}.{member}" for member in members or ())])

    def by_statement(
        name: str,
        globals: Any = None,  # noqa: A002
        locals: Any = None,  # noqa: A002
        fromlist: Any = (),
        level: int = 0,
    ) -> Any:
        note(name, globals and globals.get("__package__"), level, fromlist)
        return statement(name, globals, locals, fromlist, level)

    def by_function(name: str, package: str | None = None, level: int = 0) -> Any:
        note(name, package, level, ())
        return function(name, package, level)

    # `warnings` passes over the frames of the import system, and knows them by their file's name.
    for hook in (by_statement, by_function):
        hook.__code__ = hook.__code__.replace(co_filename="<dbfixtures importlib._bootstrap>")
    for holder, name, ours, original in (
        (builtins, "__import__", by_statement, statement),
        (machinery, "_gcd_import", by_function, function),
    ):
        setattr(holder, name, ours)
        _hooks.callback(setattr, holder, name, original)


if sys.version_info >= (3, 12):

    def _trace_calls(trace: Trace) -> None:
        monitoring = sys.monitoring
        tool = next((n for n in _TOOL_IDS if monitoring.get_tool(n) is None), None)
        if tool is None:
            trace.complete = False
            return

        def started(code: CodeType, offset: int) -> object:
            trace.files.add(code.co_filename)
            return monitoring.DISABLE

        monitoring.use_tool_id(tool, "dbfixtures")
        _hooks.callback(monitoring.free_tool_id, tool)
        monitoring.register_callback(tool, monitoring.events.PY_START, started)
        monitoring.set_events(tool, monitoring.events.PY_START)
        _hooks.callback(monitoring.set_events, tool, 0)
        monitoring.restart_events()  # An earlier build has disabled the event for what it ran.

else:

    def _trace_calls(trace: Trace) -> None:
        import cProfile

        if sys.getprofile() is not None or threading.getprofile() is not None:
            trace.complete = False
            return

        def in_thread(frame: FrameType, event: str, argument: object) -> None:
            trace.files.add(frame.f_code.co_filename)
            if not _users:
                sys.setprofile(None)

        threading.setprofile(in_thread)
        _hooks.callback(threading.setprofile, None)
        # It is written in C, and costs a fraction of what a function of ours would.
        trace.profile = cProfile.Profile(subcalls=False, builtins=False)
        trace.profile.enable()
        _hooks.callback(trace.profile.disable)
