"""How a program reaches `devstack up`. A stack that is opened in any other way has no attendant."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol


class Attendant(Protocol):
    def follow(self, layer: str, log: Path, argv: Sequence[str], env: Mapping[str, str]) -> None:
        """Show the output of a program that is about to start, perhaps not for the first time."""

    def say(self, text: str, layer: str) -> None:
        """Tell the user what has happened to a layer."""


attendant: ContextVar[Attendant | None] = ContextVar("devstack_attendant", default=None)
