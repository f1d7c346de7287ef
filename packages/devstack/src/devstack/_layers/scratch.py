"""Scratch folders.

A folder is locked for as long as its stack lives. The kernel frees the lock of a run that was
killed, which is how a later run knows that it may remove what that one left.
"""

import contextlib
import fcntl
import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from devstack._model.declarations import Layer
from devstack._model.errors import ConfigError
from devstack._model.injection import Setting, required_by, wanted_by

StrPath: TypeAlias = str | os.PathLike[str]

_PREFIX = "devstack-scratch-"


def scratch_dir(
    name: str = "scratch", path: StrPath | Callable[..., StrPath | None] | None = None
) -> Layer[Path]:
    """Return a layer whose value is a folder.

    With no ``path`` it is new, private and removed at close. A ``path`` (or a function of other
    layers that returns one) is created if need be, and never removed.
    """
    given = Setting[StrPath | None](path)

    def scratch(**layers: Any) -> Iterator[Path]:
        chosen = given.resolve(layers)
        if chosen is None:
            with temporary_folder() as folder:
                yield folder
        else:
            folder = Path(chosen).expanduser().absolute()
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise ConfigError(f"cannot make the folder {folder}: {error.strerror}") from None
            yield folder

    return Layer(name, scratch, needs=required_by(given), optional=wanted_by(given))


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    _remove_abandoned(tempfile.gettempdir())
    while True:
        with contextlib.ExitStack() as held:
            # Unlike rmtree, TemporaryDirectory also removes what a test made read-only.
            folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix=_PREFIX)))
            with contextlib.suppress(FileNotFoundError):
                held.enter_context(_locked(folder, fcntl.LOCK_SH))
            if folder.exists():  # Before the lock, another run may take it for a killed one's.
                yield folder
                return


@contextlib.contextmanager
def _locked(folder: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


@functools.cache  # Once a run is enough.
def _remove_abandoned(parent: str) -> None:
    for folder in Path(parent).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            if folder.stat().st_uid == os.getuid():
                shutil.rmtree(folder)
