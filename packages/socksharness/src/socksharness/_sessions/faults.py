"""The ways in which a server can be told to misbehave."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, Self, TypeAlias, TypedDict, Unpack, get_args

from socksharness._wire.socks import Address

Phase: TypeAlias = Literal["method", "authentication", "reply", "data"]
Action: TypeAlias = Literal[
    "stall", "close", "reset", "delay", "drip", "bandwidth", "coalesce", "code", "raw"
]


class Only(TypedDict, total=False):
    connection: int | None
    """The nth connection since the server began, counted from 1."""
    target: str | None
    """A glob for a host, or for `host:port`."""


@dataclass(frozen=True, eq=False)
class Fault:
    """What goes wrong with the server's output in one phase. Make one with a class method.

    Each of those also takes ``connection=n`` and ``target="host"``, to narrow where it applies.
    """

    action: Action
    phase: Phase
    amount: float = 0
    data: bytes = b""
    connection: int | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        if self.phase not in get_args(Phase):
            raise ValueError(f"{self.phase!r} is not a phase: {', '.join(get_args(Phase))}")
        if self.target is not None and self.phase in ("method", "authentication"):
            raise ValueError(f"no target is known in the {self.phase} phase; use connection=n")
        if self.target is not None:
            check_glob(self.target)
        if self.connection is not None and self.connection < 1:
            raise ValueError("connections are counted from 1")
        if self.action == "code" and not (0 <= self.amount <= 255 and self.phase != "data"):
            raise ValueError("a code is one byte, in the method, authentication or reply phase")
        if self.amount < 0 or (self.action == "bandwidth" and self.amount == 0):
            raise ValueError(f"{self.amount} makes no sense for a {self.action} fault")

    @classmethod
    def stall(cls, phase: Phase, *, after: int = 0, **only: Unpack[Only]) -> Self:
        """Send ``after`` bytes, and then nothing until the client leaves."""
        return cls("stall", phase, after, **only)

    @classmethod
    def close(cls, phase: Phase, **only: Unpack[Only]) -> Self:
        """Close the connection in place of the message."""
        return cls("close", phase, **only)

    @classmethod
    def truncate(cls, phase: Phase, length: int, **only: Unpack[Only]) -> Self:
        """Send ``length`` bytes, and close."""
        return cls("close", phase, length, **only)

    @classmethod
    def reset(cls, phase: Phase, *, after: int = 0, **only: Unpack[Only]) -> Self:
        """Send ``after`` bytes, and reset the connection."""
        return cls("reset", phase, after, **only)

    @classmethod
    def delay(cls, phase: Phase, seconds: float, **only: Unpack[Only]) -> Self:
        """Wait before the message, or before the first data."""
        return cls("delay", phase, seconds, **only)

    @classmethod
    def drip(cls, phase: Phase, interval: float = 0.03, **only: Unpack[Only]) -> Self:
        """Send one byte at a time."""
        return cls("drip", phase, interval, **only)

    @classmethod
    def bandwidth(cls, bytes_per_second: float, **only: Unpack[Only]) -> Self:
        """Limit the data, in each direction of each connection."""
        return cls("bandwidth", "data", bytes_per_second, **only)

    @classmethod
    def coalesce(cls, **only: Unpack[Only]) -> Self:
        """Send the reply in one write with the target's first data, if that comes in a second."""
        return cls("coalesce", "reply", **only)

    @classmethod
    def code(cls, phase: Phase, code: int, **only: Unpack[Only]) -> Self:
        """Answer with this method, status or reply code. A refused request reaches no seam."""
        return cls("code", phase, code, **only)

    @classmethod
    def raw(cls, phase: Phase, data: bytes, **only: Unpack[Only]) -> Self:
        """Send these bytes in place of the message, or ahead of the data, and carry on."""
        return cls("raw", phase, data=data, **only)

    def applies(self, phase: Phase, connection: int, target: Address | None) -> bool:
        """Whether it acts in this phase of this connection."""
        if phase != self.phase or self.connection not in (None, connection):
            return False
        return self.target is None or (target is not None and matches(self.target, target))


def check_glob(glob: str) -> None:
    if "/" in glob:
        raise ValueError(f"give a glob for a host or for host:port, not a URL: {glob!r}")


def matches(glob: str, target: Address) -> bool:
    glob, host = glob.lower(), str(target.host).lower().removesuffix(".")
    spellings = (host, f"{host}:{target.port}", str(target))
    return glob in spellings or any(fnmatchcase(spelling, glob) for spelling in spellings[:2])
