"""The record of all that a running stack has printed, and how a line of it is shown."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, TypeAlias

from devstack._common.console import wants_colour

Kind: TypeAlias = Literal["output", "note", "ready", "failed", "exit"]
"""Output is the application's and the rest is devstack's. The text of "exit" is the exit status."""

_LARGEST = 16 << 20
"""At this size the journal replaces the one before it, and a new one begins."""
_COLOURS = (36, 33, 32, 35, 34, 96, 93, 92, 95, 94)


class Entry(NamedTuple):
    time: float
    kind: Kind
    layer: str | None
    text: str
    unmasked: str | None = None


def append(folder: Path, entries: Sequence[Entry]) -> None:
    with (folder / "journal").open("ab", 0) as journal:
        journal.write("".join(json.dumps(entry) + "\n" for entry in entries).encode())
        if journal.tell() > _LARGEST:
            (folder / "journal").replace(folder / "journal.old")
            (folder / "journal").touch()


def name_layers(folder: Path, names: Sequence[str]) -> None:
    (folder / "layers.new").write_text(json.dumps(names))
    (folder / "layers.new").replace(folder / "layers")


def layer_names(folder: Path) -> list[str]:
    """There are none until the stack has been planned."""
    try:
        return list(json.loads((folder / "layers").read_bytes()))
    except FileNotFoundError:
        return []


class Reader:
    """Reads a journal from its beginning, and can finish it after its folder has been removed."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "journal"
        self._files: list[BinaryIO] = []
        self._unfinished = b""
        with contextlib.suppress(FileNotFoundError):
            self._files.append((folder / "journal.old").open("rb"))
        self._open_the_newest()

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _open_the_newest(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            newest = self._path.stat()
            if not any(os.path.samestat(newest, os.fstat(file.fileno())) for file in self._files):
                self._files.append(self._path.open("rb"))

    def read(self) -> list[Entry]:
        """Return what has been added since the last call."""
        self._open_the_newest()
        data = self._unfinished + b"".join(file.read() for file in self._files)
        while len(self._files) > 1:
            self._files.pop(0).close()
        *lines, self._unfinished = data.split(b"\n")
        entries = []
        for line in lines:
            with contextlib.suppress(ValueError):  # A full disk has cut it short.
                entries.append(Entry(*json.loads(line)))
        return entries

    def follow(self, is_alive: Callable[[], bool]) -> Iterator[list[Entry]]:
        """Give what is added, also when that is nothing, until the writer has ended."""
        while is_alive():
            yield self.read()
            time.sleep(0.02)
        yield self.read()


class Printer:
    """Puts the layer's name before each line, in the layer's colour if that goes to a terminal."""

    def __init__(self, layers: Sequence[str], *, secrets: bool, times: bool = False) -> None:
        self._layers = list(layers)
        self._width = max(map(len, layers), default=0)
        self._secrets = secrets
        self._times = times
        self._colour = wants_colour()

    def text_of(self, entry: Entry) -> str:
        return (self._secrets and entry.unmasked) or entry.text

    def lines(self, entries: Iterable[Entry]) -> list[str]:
        return [self._line(entry) for entry in entries if entry.kind != "exit"]

    def print(self, entries: Iterable[Entry]) -> None:
        text = "".join(self.lines(entries))
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "replace"))
        sys.stdout.buffer.flush()

    def _line(self, entry: Entry) -> str:
        text = self.text_of(entry)
        if entry.layer is not None:
            prefix = f"{entry.layer:{self._width}} |"
            if self._colour and entry.layer in self._layers:
                colour = _COLOURS[self._layers.index(entry.layer) % len(_COLOURS)]
                prefix, text = f"\x1b[{colour}m{prefix}\x1b[0m", text + "\x1b[0m" * ("\x1b" in text)
            text = f"{prefix} {'devstack: ' * (entry.kind != 'output')}{text}"
        if self._times:
            text = f"{time.strftime('%H:%M:%S', time.localtime(entry.time))} {text}"
        return f"{text}\n"
