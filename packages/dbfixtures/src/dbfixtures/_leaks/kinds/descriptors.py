"""The open descriptors, and the call that opened each.

Python announces an `open` before the descriptor exists. The kernel always gives out the lowest free
number, so that is noted as a guess, and believed if the file that turns up there is the one named.
"""

import contextlib
import posix
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from dbfixtures._leaks.resources import Claim, Descriptor, Resource, real_path
from dbfixtures._leaks.system import system

_SQLITES_SUFFIX = re.compile("-(wal|shm|journal)$")
# C libraries open these when they first need them, and keep them.
_KEPT_BY_C = re.compile(r"/dev/u?random|.*/etilqs_[0-9a-f]+ \(deleted\)")


class _Guess(NamedTuple):
    path: str
    claim: Claim


class Descriptors:
    def __init__(self) -> None:
        self.known: dict[int, Descriptor] = {}
        self._guesses: dict[int, _Guess] = {}
        self._latest: deque[_Guess] = deque(maxlen=100)
        """For when another thread took the number first."""

    def add(self, descriptor: Descriptor) -> None:
        self._guesses.pop(descriptor.number, None)
        self._vacate(descriptor.number)
        self.known[descriptor.number] = descriptor

    def _vacate(self, number: int) -> None:
        if (earlier := self.known.pop(number, None)) is not None:
            earlier.replaced = True

    def expect(self, path: str, claim: Claim) -> None:
        with contextlib.suppress(OSError):
            number = posix.dup(1)
            self._vacate(number)
            self._guesses[number] = guess = _Guess(path, claim)
            self._latest.append(guess)
            posix.close(number)

    def scan(self, adopt: Callable[[Resource, Claim | None], None]) -> None:
        """Forget what is closed, and pass on what is new."""
        guesses, self._guesses = self._guesses, {}
        latest = list(self._latest)
        self._latest.clear()
        for number, descriptor in list(self.known.items()):
            if not descriptor.is_alive() and self.known.get(number) is descriptor:
                self.known.pop(number, None)
        for number in map(int, posix.listdir(system.descriptors)):
            if number > 2 and number not in self.known:  # Capturing swaps the standard three.
                try:
                    descriptor = Descriptor(number)
                except OSError:  # The listing's own.
                    continue
                likeliest_last = [*latest, *filter(None, [guesses.get(number)])]
                adopt(descriptor, next(_claims(descriptor, reversed(likeliest_last)), None))
                self.known.setdefault(number, descriptor)

    def is_kept_by_c(self, descriptor: Descriptor, databases: set[str]) -> bool:
        """SQLite opens side files when it likes, and closes none while a sibling holds a lock."""
        if descriptor.origin.frames:
            return False
        main_file = _SQLITES_SUFFIX.sub("", descriptor.name.removesuffix(" (deleted)"))
        older = (d for d in list(self.known.values()) if d.serial < descriptor.serial)
        return (
            bool(_KEPT_BY_C.fullmatch(descriptor.name))
            # Each of libuv's loops keeps a spare descriptor from its first stream on.
            or (descriptor.name == "/dev/null" and "uvloop" in sys.modules)
            or main_file in databases
            or (main_file.startswith("/") and any(_was_opened_by_c(d, main_file) for d in older))
        )


def _was_opened_by_c(descriptor: Descriptor, path: str) -> bool:
    return not descriptor.origin.frames and not path.startswith("/dev/") and descriptor.name == path


def _claims(descriptor: Descriptor, guesses: Iterator[_Guess]) -> Iterator[Claim]:
    if descriptor.kind == "file":
        found = PurePosixPath(descriptor.name.removesuffix(" (deleted)"))
        if found.name.startswith("#"):  # A file with no name is asked for by its folder's.
            found = found.parent
        for path, claim in guesses:
            # The name alone may be all that is left to compare: the file or the directory changed.
            if PurePosixPath(path).name == found.name or real_path(path) == str(found):
                yield claim
