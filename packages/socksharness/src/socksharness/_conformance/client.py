"""The client cases. Each runs the program against a proxy of its own, with some fault."""

import contextlib
import os
import threading
import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

from anyio.abc import ByteStream

from socksharness._common.folders import temporary
from socksharness._common.warden.child import Child, Job
from socksharness._conformance.results import ROBUSTNESS, CaseResult, Verdict, check_timeout, select
from socksharness._listeners.proxy import Proxy
from socksharness._sessions.faults import Fault
from socksharness._streams.failures import describe_code
from socksharness._streams.sockets import bound_socket
from socksharness._wire.identity import Identity, accounts
from socksharness._wire.socks import Address, encode_answer

SCHEMES = ("socks5h", "socks5")

_AT_ONCE = 3
_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nok\n"
_USER = Identity("user", "secret")
_METHOD, _REPLY, _LOGIN = "RFC 1928 §3", "RFC 1928 §6", "RFC 1929 §2"


class _Case(NamedTuple):
    source: str
    expects: Literal["success", "failure"]
    what: str
    fault: Fault | None = None
    host: str = "localhost"
    identity: Identity | None = None


def _bound(host: str, what: str) -> _Case:
    reply = encode_answer(0, Address.of((host, 1080)))
    return _Case(_REPLY, "success", f"BND.ADDR is {what}", Fault.raw("reply", reply))


def _refusal(code: int) -> _Case:
    """Raw, so that the target is still there for a client that takes no notice."""
    fault = Fault.raw("reply", encode_answer(code))
    return _Case(_REPLY, "failure", f"the answer is {describe_code(code)}", fault)


_CASES = {
    "connect": _Case("RFC 1928 §4", "success", "nothing goes wrong"),
    "connect-ipv4": _Case("RFC 1928 §5", "success", "the target is IPv4", host="127.0.0.1"),
    "connect-ipv6": _Case("RFC 1928 §5", "success", "the target is IPv6", host="[::1]"),
    "remote-dns": _Case(ROBUSTNESS, "success", "socks5h leaves the name to the proxy"),
    "method-fragmented": _Case(_METHOD, "success", "the method drips", Fault.drip("method")),
    "reply-fragmented": _Case(_REPLY, "success", "the reply drips", Fault.drip("reply")),
    "reply-coalesced": _Case(_REPLY, "success", "data comes with the reply", Fault.coalesce()),
    "reply-delayed": _Case(_REPLY, "success", "the reply is late", Fault.delay("reply", 0.3)),
    "data-fragmented": _Case(_REPLY, "success", "the data drips", Fault.drip("data", 0.002)),
    "bound-ipv6": _bound("::1", "an IPv6 address"),
    "bound-name": _bound("proxy.invalid", "a name"),
    "bound-short-name": _bound("p", "a name of one letter"),
    "bound-long-name": _bound(".".join(["p" * 63] * 4), "a name of 255 bytes"),
    "password": _Case(_LOGIN, "success", "a password is needed", identity=_USER),
    "password-escaped": _Case(
        ROBUSTNESS, "success", "the URL has escapes", identity=Identity("a@b", "c:d/%e")
    ),
    "status-fragmented": _Case(
        _LOGIN, "success", "the status drips", Fault.drip("authentication"), identity=_USER
    ),
    "password-rejected": _Case(
        _LOGIN, "failure", "status ff", Fault.raw("authentication", b"\x01\xff"), identity=_USER
    ),
    "no-acceptable-method": _Case(_METHOD, "failure", "05 ff", Fault.raw("method", b"\x05\xff")),
    "method-not-offered": _Case(_METHOD, "failure", "05 7e", Fault.raw("method", b"\x05\x7e")),
    "method-wrong-version": _Case(ROBUSTNESS, "failure", "04 00", Fault.raw("method", b"\x04\0")),
    **{f"reply-{code:02x}": _refusal(code) for code in (*range(1, 9), 0x7F)},
    "reply-truncated": _Case(ROBUSTNESS, "failure", "the reply is cut", Fault.truncate("reply", 6)),
    "closed-at-method": _Case(ROBUSTNESS, "failure", "the proxy closes", Fault.close("method")),
    "reset-at-reply": _Case(ROBUSTNESS, "failure", "the proxy resets", Fault.reset("reply")),
    "stall-at-method": _Case(ROBUSTNESS, "failure", "no method comes", Fault.stall("method")),
    "stall-at-reply": _Case(ROBUSTNESS, "failure", "no reply comes", Fault.stall("reply")),
}


def descriptions() -> list[tuple[str, str, str]]:
    return [(name, case.source, _describe(case)) for name, case in _CASES.items()]


def _describe(case: _Case) -> str:
    return f"It {'succeeds' if case.expects == 'success' else 'gives up'} when {case.what}."


def check_client(
    command: Sequence[str],
    cases: Collection[str] | None = None,
    *,
    timeout: float = 10,
    scheme: str = "socks5h",
) -> list[CaseResult]:
    """Run a program once for each case that matches these globs.

    It must fetch ``{url}`` through ``{proxy}``, exit with 0 only if it did, and have a timeout of
    its own that is shorter than ``timeout``. If it fails with no fault at all, this raises
    `ConnectionError`, since it would seem to pass every case that expects a failure. ``scheme``
    may be "socks5", for a client that does not know socks5h.
    """
    _check_command(command)
    check_timeout(timeout)
    if scheme not in SCHEMES:
        raise ValueError(f"the cases are for {' and '.join(SCHEMES)}, not for {scheme!r}")
    chosen = select(_CASES, cases)
    stop = threading.Event()

    def run(name: str, scheme: str = scheme) -> CaseResult:
        return _run_case(name, command, scheme, timeout, stop)

    if (plain := run("connect")).verdict != "pass":
        message = f"the client cannot be tested, as with no fault {plain.detail}"
        if scheme == "socks5h" and run("connect", "socks5").verdict == "pass":
            message += '. It works with socks5://, so pass --scheme socks5 or scheme="socks5"'
        raise ConnectionError(message)
    with ThreadPoolExecutor(_AT_ONCE, "socksharness") as pool:
        try:
            return list(pool.map(run, chosen))
        finally:
            stop.set()  # Ctrl-C does not reach the programs, each under its own warden.


def _check_command(command: Sequence[str]) -> None:
    if isinstance(command, str) or (len(command) == 1 and " " in command[0]):
        raise ValueError("give the command as separate words, not as one string")
    if not any("{url}" in word for word in command):
        raise ValueError("give a command with {url} in it, and usually {proxy}")


def _run_case(
    name: str, command: Sequence[str], scheme: str, timeout: float, stop: threading.Event
) -> CaseResult:
    case, request = _CASES[name], bytearray()

    async def website(stream: ByteStream) -> None:
        speaks_first = name == "reply-coalesced"
        await stream.send(_RESPONSE * speaks_first)
        while b"\r\n\r\n" not in request:
            request.extend(await stream.receive())
        await stream.send(_RESPONSE * (not speaks_first))

    provider = accounts(case.identity) if case.identity else None
    # A client that goes round the proxy finds this port closed.
    with bound_socket("127.0.0.1") as reserved, Proxy(provider=provider) as proxy:
        proxy.route("*", website)
        proxy.inject(*filter(None, [case.fault]))
        url = f"http://{case.host}:{reserved.getsockname()[1]}/"
        proxy_url = proxy.url_for(scheme, case.identity)
        words = [word.replace("{proxy}", proxy_url).replace("{url}", url) for word in command]
        status, output = _run(words, proxy.env_for(scheme, case.identity), timeout, stop)
        for transcript in proxy.transcripts:
            with contextlib.suppress(TimeoutError):
                transcript.wait_closed(1)
    verdict, detail = _judge(name, proxy, status, output, fetched=bool(request))
    if name == "remote-dns" and scheme == "socks5" and verdict == "warn" and status == 0:
        verdict, detail = "unsupported", f"{detail}, as socks5 allows"
    return CaseResult(name, verdict, detail, case.source)


def _judge(
    name: str, proxy: Proxy, status: int | None, output: str, *, fetched: bool
) -> tuple[Verdict, str]:
    case = _CASES[name]
    bad: Verdict = "warn" if case.source == ROBUSTNESS else "fail"
    ending = "it hangs" if status is None else f"it exits with {status}: {output}".rstrip(": ")
    if not proxy.transcripts:
        return bad, f"it does not use the proxy; {ending}"
    if violation := next(filter(None, (t.violation for t in proxy.transcripts)), None):
        return "fail", f"in its message, {violation}"
    if case.expects == "failure":
        if fetched or status == 0:
            return bad, f"it {'carries on' if fetched else 'reports success'} when {case.what}"
        if status is None or status < 0:
            return "warn", f"when {case.what}, {ending}"
    elif status != 0 or not fetched:
        return bad, f"when {case.what}, {ending}" if status != 0 else "it sends no request"
    elif name == "remote-dns" and not all(t.target and t.target.is_name for t in proxy.transcripts):
        return "warn", "it resolves the name itself"
    return "pass", _describe(case)


def _run(
    words: list[str], env: dict[str, str], timeout: float, stop: threading.Event
) -> tuple[int | None, str]:
    """Return the exit status, or None if it had to be killed, and the last line of its errors."""
    with temporary("socksharness-") as folder:
        job = Job(
            words, os.environ | env, grace=0, errors_only=True, remove_if_abandoned=[str(folder)]
        )
        with contextlib.closing(Child(job, errors := folder / "errors")) as child:
            child.wait_until(lambda: child.has_answered)
            if child.errno:
                raise OSError(child.errno, os.strerror(child.errno), words[0])
            deadline = time.monotonic() + timeout
            while child.returncode is None and time.monotonic() < deadline and not stop.is_set():
                child.wait_until(lambda: child.returncode is not None, 0.01)
            status = child.returncode
        last = errors.read_text(errors="replace").strip().rpartition("\n")[2][:200]
        return status, "".join(filter(str.isprintable, last))
