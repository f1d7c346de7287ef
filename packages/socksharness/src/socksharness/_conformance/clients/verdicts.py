"""The rules that every client case is judged by."""

from socksharness._conformance.clients import targets
from socksharness._conformance.clients.case import Case, Finding, Seen
from socksharness._conformance.clients.trial import Subject
from socksharness._wire.socks import Address, Command, as_ip

_EARLY = (
    "a website had to speak first, which an HTTP client may reject (RFC 9112 §9.2); "
    "give {host} and {port} to try this case"
)


def judge(subject: Subject, case: Case, seen: Seen, usual: Seen) -> Finding:
    """`usual` is a run with no fault, which shows what the client prints when all is well."""
    if finding := case.before(seen) or _wrong_request(subject, case, seen):
        return finding
    if not seen.has_fired:
        return "unsupported", f"the case was not tried, as it never happened that {case.what}"
    if not seen.transcripts:
        return case.penalty, f"it does not use the proxy; {seen.ending}"
    if case.expects == "failure":
        finding = _does_not_give_up(case, seen)
    elif problem := why_it_failed(subject, seen, usual):
        if case.twist == "early" and subject.kind == "url":
            return "unsupported", f"{_EARLY}; {problem}"
        finding = case.penalty, f"when {case.what}, {problem}"
    return finding or case.after(seen) or ("pass", case.description)


def why_it_failed(subject: Subject, seen: Seen, usual: Seen) -> str | None:
    output = seen.ending.output
    if seen.ending.status != 0:
        return str(seen.ending)
    if not (seen.requests if subject.kind == "url" else seen.asked):
        return "it exits with 0, but has sent no request to the target"
    if targets.has_leftovers(output):
        return "it prints bytes of the proxy's as if they were the target's"
    if (expected := targets.shown(usual.ending.output)) and targets.shown(output) != expected:
        return "it exits with 0, but does not print what the target sent"
    return None


def _wrong_request(subject: Subject, case: Case, seen: Seen) -> Finding | None:
    if seen.violations and not (case.expects == "failure" and seen.has_fired):
        return "fail", f"in its message, {seen.violations[0]}"
    command = Command.UDP_ASSOCIATE if subject.kind == "udp" else Command.CONNECT
    for transcript in seen.transcripts:
        is_other = not subject.scheme.startswith(str(transcript.protocol)) or (
            subject.is_http and transcript.protocol != subject.scheme
        )
        if transcript.target and is_other and case.expects == "success":
            return "fail", f"it speaks {transcript.protocol}, and the scheme is {subject.scheme}"
        if transcript.command not in (None, command):
            return "fail", f"it asks for {transcript.command.name}, and not for {command.name}"
    for target in seen.asked:
        if target.port != seen.wanted.port:
            return "fail", f"it asks for port {target.port}, and was given port {seen.wanted.port}"
        if not _is_same_host(target, seen.wanted):
            return "fail", f"it asks for the host {str(target.host)!r}, and was given {seen.wanted}"
    return None


def _is_same_host(asked: Address, wanted: Address) -> bool:
    host = as_ip(asked.host) or str(asked.host).lower().removesuffix(".")
    host = getattr(host, "ipv4_mapped", None) or host
    return host == wanted.host or (wanted.host == "localhost" and str(host) in ("127.0.0.1", "::1"))


def _does_not_give_up(case: Case, seen: Seen) -> Finding | None:
    status = seen.ending.status
    if seen.violations or seen.senders or targets.shown(seen.ending.output):
        return case.penalty, f"it carries on when {case.what}"
    if status == 0:
        return case.penalty, f"it reports success when {case.what}"
    if status is None or status < 0:
        return "warn", f"when {case.what}, {seen.ending}"
    # It may have sent this ahead of the reply, to save a round trip, and then given up rightly.
    if any(transcript.bytes_from_client for transcript in seen.transcripts):
        return "warn", f"it gives up when {case.what}, but has sent data for the target"
    return None
