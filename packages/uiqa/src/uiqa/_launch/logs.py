"""Reading an app's log: its end, and the tracebacks in it."""

import os
import re
from pathlib import Path

_MOST_BYTES = 1 << 20
_MOST_LINES = 24
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

_PYTHON = re.compile(
    r"^.*Traceback \(most recent call last\):\n"
    r"(?:  [ |+].*\n)+(?<=-\n)"  # An exception group ends with a rule,
    r"|^.*Traceback \(most recent call last\):\n(?:[ \t].*\n)+.*\n",  # any other with its message.
    re.M,
)
_OTHERS = re.compile(
    r"^.+\n(?:(?:[ \t]+(?:at |\.\.\. \d+ more)|Caused by: ).*\n)*"
    r"[ \t]+at .*(?:[:)]|\d)(?: \{)?\n"  # JavaScript, the JVM and .NET
    r"|^.*panic(?: serving|:).*\n(?:\[.*\n)?\n?goroutine \d+ .*\n(?:.+\n\t.*\n)+"  # Go
    r"|^thread '.*panicked at .*\n(?:.+\n)?"  # Rust
    r"|^(?:.+\n\s*\n?)?(?:.*\.rb:\d+:in [`'].*\n)+"  # Ruby
    r"|^.*PHP Fatal error: .*\n(?:Stack trace:\n(?:#\d+ .*\n)+)?"
    r"|^\*\* \(\w[\w.]*\) .*\n(?:[ \t]+.*\n)+",  # Elixir
    re.M,
)
_UNFINISHED = re.compile(r"^.*Traceback \(most recent call last\):\n(?:[ \t].*\n)*\Z", re.M)


def read(log: Path, start: int = 0) -> tuple[str, int]:
    """Return the text from an offset on, or its last megabyte, and the offset of its end."""
    try:
        with log.open("rb") as file:
            file.seek(max(start, file.seek(0, os.SEEK_END) - _MOST_BYTES))
            return _COLOUR.sub("", file.read().decode(errors="replace")), file.tell()
    except FileNotFoundError:
        return "", 0


def tail(log: Path, lines: int, start: int = 0) -> str:
    return "\n".join(read(log, start)[0].splitlines()[-lines:])


class Tracebacks:
    """Follows one log, and gives each traceback once."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._offset = 0
        self._held = ""

    def new(self) -> list[str]:
        text, self._offset = read(self._log, self._offset)
        whole, newline, partial = (self._held + text).rpartition("\n")
        whole = "".join(line[:500] + "\n" for line in (whole + newline).splitlines())
        found = list(_PYTHON.finditer(whole))
        unfinished = _UNFINISHED.search(whole, found[-1].end() if found else 0)
        if found and not unfinished and found[-1][0].endswith("\n"):
            last = found[-1][0].splitlines()[-1]
            if last[:1].isspace() and not last.endswith("-"):  # Its message is still to come.
                unfinished = found.pop()
        cut = unfinished.start() if unfinished else len(whole)
        self._held = (whole[cut:] + partial)[-_MOST_BYTES:]
        others = _OTHERS.findall(_PYTHON.sub("\n", whole[:cut]))
        return [_shortened(each) for each in [*(match[0] for match in found), *others]]


def _shortened(traceback: str) -> str:
    """Python puts what matters last, and the other languages first."""
    first, *lines = [line for line in traceback.splitlines() if line.strip(" |^~")]
    if len(lines) > _MOST_LINES:
        gap = f"  ... {len(lines) - _MOST_LINES} more lines in `uiqa logs`"
        lines = (
            [gap, *lines[-_MOST_LINES:]] if "Traceback" in first else [*lines[:_MOST_LINES], gap]
        )
    return "\n".join([first, *lines])
