"""The cases that SOCKS and HTTP have in common. Each protocol gives its own source for them."""

from socksharness._conformance.clients.case import USER, Case, Finding, Rule, Seen
from socksharness._conformance.results import ROBUSTNESS
from socksharness._sessions.faults import Fault
from socksharness._wire.identity import Identity

LATE = Case(ROBUSTNESS, "success", "the reply is late", Fault.delay("reply", 0.3))
DRIPPING_DATA = Case(ROBUSTNESS, "success", "the data drips", Fault.drip("data", 0.002))
RESET = Case(ROBUSTNESS, "failure", "the proxy resets", Fault.reset("reply"))
CLOSED = Case(ROBUSTNESS, "failure", "the proxy closes with no reply", Fault.close("reply"))
STALL = Case(ROBUSTNESS, "failure", "no reply comes", Fault.stall("reply"))
ESCAPED = Case(
    ROBUSTNESS,
    "success",
    "the login has characters that a URL must escape",
    login=Identity("a@b", "c:d/%e"),
    needs="password",
)


def may_lack(feature: str) -> Rule:
    """A client lacks a kind of address if it gives up before it asks for the target."""

    def rule(seen: Seen) -> Finding | None:
        if seen.asked or seen.violations or seen.ending.status in (0, None):
            return None
        return "unsupported", f"it does not ask for {feature}; {seen.ending}"

    return rule


def may_lack_logins(seen: Seen) -> Finding | None:
    """A client that was not told the login may send one of its own, as a JVM does."""
    is_ours = any(USER.name in login or USER.secret in login for login in seen.logins)
    if is_ours or seen.violations:
        return None
    return "unsupported", "it does not send the login that it was given"


def password(source: str) -> Case:
    return Case(source, "success", "a password is needed", login=USER, before=may_lack_logins)


def coalesced(source: str) -> Case:
    return Case(source, "success", "data comes with the reply", Fault.coalesce(), twist="early")
