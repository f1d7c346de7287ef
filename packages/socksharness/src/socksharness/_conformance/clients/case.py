"""What a client case consists of, and what one run of it shows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from socksharness._conformance.results import ROBUSTNESS, Verdict
from socksharness._sessions.faults import Fault
from socksharness._sessions.transcript import Transcript
from socksharness._wire.identity import Identity
from socksharness._wire.socks import Address, ProtocolError

Kind: TypeAlias = Literal["url", "stream", "udp"]
"""The client fetches a URL, opens a connection to a host and a port, or sends a datagram."""
Finding: TypeAlias = tuple[Verdict, str]

USER = Identity("harriet", "sesame")


class Ending(NamedTuple):
    """How the program ended."""

    status: int | None
    """None if it had to be killed."""
    output: bytes = b""
    last_error: str = ""

    def __str__(self) -> str:
        if self.status is None:
            return "it hangs"
        return f"it exits with {self.status}: {self.last_error}".rstrip(": ")


@dataclass
class Seen:
    """The evidence from one run."""

    wanted: Address
    """The target that the client was given."""
    ending: Ending = field(default=Ending(None))
    transcripts: list[Transcript] = field(default_factory=list)
    asked: list[Address] = field(default_factory=list)
    """The targets in its requests, or in its datagrams."""
    violations: list[ProtocolError] = field(default_factory=list)
    logins: list[str] = field(default_factory=list)
    """Each `user:password` that it sent."""
    requests: list[bytes] = field(default_factory=list)
    """The head of each request that reached the website."""
    senders: list[Address] = field(default_factory=list)
    """Where each of its datagrams came from."""
    has_fired: bool = True
    """False if the case has a fault, and the client never met it."""
    was_connected: bool = False
    """Whether a connection was still open when the program ended or ran out of time."""
    has_left_early: bool = False
    """Whether it closed its connection while it waited for a datagram."""


Rule: TypeAlias = Callable[[Seen], Finding | None]


@dataclass(frozen=True)
class Case:
    source: str
    expects: Literal["success", "failure"]
    what: str
    """It completes "It succeeds when" or "It gives up when"."""
    fault: Fault | None = None
    reply: bytes | None = None
    """What the proxy sends in place of its reply. The target stays reachable whatever this says,
    so that a client which takes no notice of a refusal gives itself away."""
    host: str | None = None
    """The target's host, where it matters."""
    login: Identity | None = None
    """What the client is given, and the proxy asks for."""
    twist: str = ""
    """What the target, the UDP relay or the trial does differently. Each describes its own."""
    needs: str | None = None
    """A case that the client must pass, for this one to mean anything."""
    before: Rule = lambda seen: None
    """A rule that is heard before the general ones, such as that the client lacks a feature."""
    after: Rule = lambda seen: None
    """A rule for a client that the general ones find nothing wrong with."""

    @property
    def description(self) -> str:
        return f"It {'succeeds' if self.expects == 'success' else 'gives up'} when {self.what}."

    @property
    def penalty(self) -> Verdict:
        return "warn" if self.source == ROBUSTNESS else "fail"
