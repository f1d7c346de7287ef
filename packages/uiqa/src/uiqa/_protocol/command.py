"""What a command is made of: its grammar, its action, and how the daemon treats it. No I/O."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

Argument = tuple[str, dict[str, Any]]


class Action(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Argument, ...]


class Command(NamedTuple):
    example: str
    """A whole command line for the help. Its first word is the command's name."""
    action: Action
    kind: Literal["step", "script", "local"] = "step"
    """A step runs in the daemon, takes a `Session`, and returns a `Result`.

    A script takes a `Caller`, and returns lines of steps. A local command runs in the caller's own
    process, takes a `Shell`, and returns a `Result`, or a status if it has printed for itself.
    """
    settles: bool = False
    """Whether the page is then given a moment to show what follows."""
    prints_data: bool = False
    """Whether standard output is kept for its result."""
    waits_for: Literal["page", "load", "process", "event"] = "page"
    """What may keep it waiting, from which the daemon knows when a page must be stuck."""

    @property
    def name(self) -> str:
        return self.example.split()[0]


class Invocation(NamedTuple):
    command: Command
    arguments: dict[str, Any]
    json: bool
    instance: str | None

    def perform(self, context: object) -> Any:
        return self.command.action.function(context, **self.arguments)


class Caller(NamedTuple):
    """The shell that a command came from."""

    cwd: Path
    env: Mapping[str, str]
    read_input: Callable[[], bytes]
    write: Callable[[int, str], None]
    """Takes 1 for standard output, or 2 for standard error."""


def takes(*arguments: Argument) -> Callable[[Callable[..., Any]], Action]:
    """Give a command's function its arguments, which it then gets as keywords."""
    return lambda function: Action(function, arguments)


def argument(name: str, summary: str, **options: Any) -> Argument:
    return name, {"help": summary, **options}


def flag(name: str, summary: str) -> Argument:
    return argument(name, summary, action="store_true")


def number(name: str, summary: str, default: int | None = None) -> Argument:
    summary += f" (by default {default})" if default else ""
    return argument(name, summary, type=count, metavar="N", default=default)


def count(text: str) -> int:  # argparse puts these two names in its errors.
    seconds(text)
    return int(text)


def seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise ValueError
    return float(text)


def point(text: str) -> tuple[float, float]:
    x, y = map(float, text.split(","))
    if not (0 <= x < 1e6 and 0 <= y < 1e6):
        raise ValueError
    return int(x) if x.is_integer() else x, int(y) if y.is_integer() else y


CONFIG = argument("--config", "in place of the nearest uiqa.toml", metavar="FILE")
TARGET = argument("target", "a ref from a snapshot, or any Playwright selector")
TIMEOUT = argument("--timeout", "how long to wait", type=seconds, metavar="SECONDS")
