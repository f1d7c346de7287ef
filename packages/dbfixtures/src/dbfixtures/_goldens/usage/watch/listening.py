"""Putting the hooks in place for the first listener, and taking them away after the last."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any

from . import children, reads
from .causes import Event, Listener, alone, listeners, report, tell

_HANDLERS = reads.HANDLERS | children.HANDLERS

_lock = threading.RLock()
_hooks = contextlib.ExitStack()
_for_life = contextlib.ExitStack()
_audited = False


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    global _audited
    with _lock:
        if not _audited:
            sys.addaudithook(_audit)  # It cannot be removed, and does nothing while none listens.
            _audited = True
        if not listeners:
            _install()
        listeners.append(listener)
    try:
        yield
    finally:
        with _lock:
            listeners.remove(listener)
            if not listeners:
                _hooks.close()


@contextlib.contextmanager
def logging_to(path: str) -> Iterator[None]:
    """Append the events of this process, its forks and its Python children to a file."""
    seen: set[object] = set()

    def write(event: Event, owner: str | None) -> None:
        key = event if event[0] == "variable" else event[:2]
        if key not in seen or event[0] in ("environment", "handed"):
            seen.add(key)
            # Opened each time, since a program may close descriptors that it does not know.
            with contextlib.suppress(FileNotFoundError):  # A child has outlived the build.
                descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
                os.write(descriptor, json.dumps([*event, os.getpid()]).encode() + b"\n")
                os.close(descriptor)

    with listening(write):
        children.logs.append(path)
        children.prepare_inheritance()
        try:
            yield
        finally:
            children.logs.remove(path)
            children.prepare_inheritance()


def join_parent() -> None:
    """In a child: report to the parent's logs, and hide the variables that led here."""
    if (order := os.environ.pop(children.VARIABLE, None)) is None:
        return
    token, python_path, logs = json.loads(order)
    os.environ.pop("PYTHONPATH", None)
    if python_path is not None:
        os.environ["PYTHONPATH"] = python_path
    for path in logs:
        _for_life.enter_context(logging_to(path))
    with alone():
        tell(("joined", token, None), None)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if listeners and event in _HANDLERS:
        caller = sys._getframe().f_back
        if caller is not None and reads.is_routine(event, arguments, caller):
            return
        report(_HANDLERS[event], *arguments)


def _install() -> None:
    _replace(subprocess.Popen, "__init__", children.watching_popen(subprocess.Popen.__init__))
    _replace(os, "stat", reads.Stat())
    for variables in (os.environ, os.environb):
        if type(variables) is os._Environ:  # noqa: SLF001
            _replace(variables, "__class__", reads.Environment)
    sys.meta_path.append(reads.LastFinder)
    _hooks.callback(_remove_finder)


def _remove_finder() -> None:
    with contextlib.suppress(ValueError):
        sys.meta_path.remove(reads.LastFinder)


def _replace(holder: object, name: str, ours: object) -> None:
    def restore() -> None:
        if getattr(holder, name) is ours:  # Or somebody else has wrapped it, and still calls it.
            setattr(holder, name, original)

    original = getattr(holder, name)
    setattr(holder, name, ours)
    _hooks.callback(restore)
