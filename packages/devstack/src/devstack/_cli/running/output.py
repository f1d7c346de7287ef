"""Gathering all that a stack prints, masking it, and passing it to the journal and the terminal."""

import collections
import contextlib
import os
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from devstack._cli.running import journal
from devstack._cli.running.journal import Entry, Kind, Printer
from devstack._cli.running.masking import Masks
from devstack._cli.running.streams import Echo, Tail, Tee
from devstack._engine.seat import current_seat

_POLL = 0.05
_LARGEST_BACKLOG = 16 << 20
_KEPT_AFTER_A_SKIP = 1 << 14
_CATCH_UP = 1.0


class Output:
    """The `Attendant` of `devstack up`. While it is entered, it also sees what Python code prints.

    That goes on to the terminal at once and without a prefix, as the application may be writing
    its production log there. Everything else goes through an `Echo`.
    """

    def __init__(self, folder: Path | None, *, detached: bool, quiet: bool, secrets: bool) -> None:
        self.masks = Masks()
        self.masks.learn(os.environ)
        self._folder = folder
        self._quiet = quiet
        self._secrets = secrets
        self._printer = Printer([], secrets=secrets)
        self._echo = None if detached else Echo()
        self._tails: dict[str | None, Tail] = {}
        self._printed: collections.deque[Entry] = collections.deque()
        self._lock = threading.RLock()
        self._closing = threading.Event()
        self._pid = os.getpid()
        self._pump = threading.Thread(target=self._run, name="devstack-output", daemon=True)

    def __enter__(self) -> Self:
        self._streams = sys.stdout, sys.stderr
        self._tees = sys.stdout, sys.stderr = [Tee(each, self._take) for each in self._streams]
        self._pump.start()
        return self

    def __exit__(self, *exception: object) -> None:
        for name, tee, stream in zip(("stdout", "stderr"), self._tees, self._streams, strict=True):
            getattr(sys, name).flush()
            if getattr(sys, name) is tee:  # A stream of the application's own stays.
                setattr(sys, name, stream)
        self._closing.set()
        self._pump.join()
        self._catch_up()
        for tail in self._tails.values():
            tail.close()
        if self._echo is not None:
            self._echo.close()

    def name_layers(self, names: Sequence[str]) -> None:
        self._printer = Printer(names, secrets=self._secrets)
        if self._folder is not None:
            journal.name_layers(self._folder, names)

    def follow(
        self, layer: str | None, log: Path, argv: Sequence[str], env: Mapping[str, str]
    ) -> None:
        with self._lock:
            self.masks.learn(env, argv)
            if layer not in self._tails:
                self._tails[layer] = Tail(log)

    def say(self, text: str, layer: str | None = None, kind: Kind = "note") -> None:
        """What the programs have written so far comes first."""
        with self._lock:
            self._catch_up()
            self._emit([self._entry(kind, layer, line) for line in text.split("\n")])

    def flush(self) -> None:
        self._catch_up()
        if self._echo is not None:
            self._echo.flush()

    def _take(self, text: str) -> str:
        """Any thread calls this, also in a signal handler or a fork, so it takes no lock."""
        layer = None if (seat := current_seat.get(None)) is None else seat.name
        entries = [self._entry("output", layer, line) for line in text.split("\n")]
        if os.getpid() == self._pid and not self._closing.is_set():
            self._printed.extend(entries[:-1] if text.endswith("\n") else entries)
            if self._echo is None:
                return ""
        return "\n".join(map(self._printer.text_of, entries))

    def _entry(self, kind: Kind, layer: str | None, line: str) -> Entry:
        masked = self.masks.apply(line)
        return Entry(time.time(), kind, layer, masked, None if masked == line else line)

    def _run(self) -> None:
        pause = 0.0
        while not self._closing.wait(pause):
            # Even under a flood it pauses, so that `say` can take the lock.
            pause = _POLL if self._gather(_LARGEST_BACKLOG) else 0.001

    def _catch_up(self) -> None:
        with self._lock:
            deadline = time.monotonic() + _CATCH_UP
            while not self._gather(_LARGEST_BACKLOG):
                if time.monotonic() > deadline:
                    self._gather(_KEPT_AFTER_A_SKIP)
                    break

    def _gather(self, largest_backlog: int) -> bool:
        """Pass on some of what is new, and return whether that was all."""
        with self._lock:
            self._record([self._printed.popleft() for _ in range(len(self._printed))])
            done = True
            for layer, tail in self._tails.items():
                if (backlog := tail.backlog()) > largest_backlog:
                    tail.skip(backlog - _KEPT_AFTER_A_SKIP)
                    note = f"{backlog >> 10} KiB came too fast to show; they are in {tail.path}"
                    self._emit([self._entry("note", layer, note)])
                lines = tail.read(ended=self._closing.is_set())
                self._emit([self._entry("output", layer, line) for line in lines])
                done &= not tail.backlog()
            return done

    def _emit(self, entries: Sequence[Entry]) -> None:
        self._record(entries)
        if entries and self._echo is not None and not (self._quiet and entries[0].kind == "output"):
            self._echo.write(self._printer.lines(entries))

    def _record(self, entries: Sequence[Entry]) -> None:
        if entries and self._folder is not None:
            with contextlib.suppress(OSError):  # A full disk is no reason to stop the stack.
                journal.append(self._folder, entries)
