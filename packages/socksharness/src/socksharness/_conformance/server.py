"""Running the server cases."""

import contextlib
import functools
import socket
from collections.abc import Awaitable, Callable, Collection

import anyio
from anyio.abc import ByteStream, TaskGroup

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance import data_cases, handshake_cases
from socksharness._conformance.results import CaseResult, Verdict, check_timeout, select
from socksharness._conformance.trial import CASES, Trial, VerdictError
from socksharness._sessions.seams import Handler
from socksharness._streams.pipes import GONE, PipeStream, duplex
from socksharness._streams.sockets import Tcp, bound_socket
from socksharness._wire import socks as _wire
from socksharness._wire.socks import Address, ProtocolError, as_ip

_AT_ONCE = 8
_MODULES = (handshake_cases.__name__, data_cases.__name__)
_IN_ORDER = sorted(CASES, key=lambda name: _MODULES.index(CASES[name].run.__module__))

SERVER_CASES = tuple(name for name in _IN_ORDER if not CASES[name].needs_login)
"""The ids of the cases for a server that asks for no password."""


def descriptions() -> list[tuple[str, str, str]]:
    return [(name, CASES[name].source, CASES[name].run.__doc__ or "") for name in _IN_ORDER]


def check_server(
    server: str | tuple[str, int] | Handler,
    cases: Collection[str] | None = None,
    *,
    login: tuple[str, str] | None = None,
    timeout: float = 2,
    target_host: str = "127.0.0.1",
) -> list[CaseResult]:
    """Run the cases that match these globs against a server, or an async stream handler.

    A server is a `(host, port)`, a ``"host:port"`` or a URL. The targets listen on ``target_host``.
    It blocks, and runs an event loop of its own. If the server cannot be tested at all, it raises
    `ConnectionError`.
    """
    check_timeout(timeout)
    chosen = [n for n in select(_IN_ORDER, cases) if CASES[n].needs_login in (None, bool(login))]
    if not chosen:
        raise ValueError(f"those cases run only {'without' if login else 'with'} a login")
    _check_target_host(target_host)
    trial = functools.partial(Trial, login=login, host=target_host, timeout=timeout)
    given = _place(server) if isinstance(server, str) else server
    tested = given if callable(given) else anyio.run(_reach, given, login, timeout)
    results: dict[str, CaseResult] = {}

    async def run_all() -> None:
        async def run(name: str) -> None:
            async with limit:
                results[name] = await _run_case(name, tested, trial)

        limit = anyio.Semaphore(_AT_ONCE)
        async with anyio.create_task_group() as group:
            for name in chosen:
                group.start_soon(run, name)

    anyio.run(run_all)
    return [results[name] for name in chosen]


def _place(text: str) -> tuple[str, int]:
    if "@" in text:
        raise ValueError("give the login apart from the address, with --login or login=")
    host, _, port = text.rpartition("://")[2].rstrip("/").rpartition(":")
    if not (host and port.isdecimal() and int(port) <= 65535):
        raise ValueError(f"give the server as HOST:PORT, not as {text!r}")
    return host.strip("[]"), int(port)


def _check_target_host(host: str) -> None:
    """Or our own failure to listen would count against the server."""
    if as_ip(host) is None:
        raise ValueError(f"the targets listen on an IP address, and {host!r} is not one")
    try:
        bound_socket(host).close()
    except OSError as error:
        raise ValueError(f"the targets cannot listen on {host}: {error.strerror}") from None


async def _reach(
    place: tuple[str, int], login: tuple[str, str] | None, timeout: float
) -> tuple[str, int]:
    """Find the address that answers, and see that it will serve us."""
    wanted, why = _wire.PASSWORD if login else _wire.NO_AUTHENTICATION, ""
    with contextlib.suppress(socket.gaierror):
        why = "the name is not known"
        for *_, address in await anyio.getaddrinfo(*place, type=socket.SOCK_STREAM):
            try:
                async with await AsyncClient.open(*address, timeout=timeout) as client:
                    if await client.greet(wanted) != wanted:
                        why = "it takes no password" if login else "it wants a login"
                    elif login and await client.authenticate(*login):
                        why = "it rejects the login"
                    else:
                        return address
            except OSError as error:
                why = error.strerror or "no answer"
            except (NoReplyError, ProtocolError) as error:
                why = f"it does not answer a SOCKS 5 greeting: {error}"
    raise ConnectionError(f"{Address.of(place)} cannot be tested: {why}")


async def _run_case(
    name: str, server: tuple[str, int] | Handler, new_trial: Callable[..., Trial]
) -> CaseResult:
    case, crashes = CASES[name], list[Exception]()
    outcome: tuple[Verdict, str] = ("fail", "")
    async with anyio.create_task_group() as handlers:
        async with contextlib.AsyncExitStack() as held:
            try:
                detail = await case.run(new_trial(_opener(server, handlers, crashes), held))
                outcome = "pass", detail or case.run.__doc__ or ""
            except* VerdictError as group:
                ended = _first(group)
                assert isinstance(ended, VerdictError)
                outcome = ended.verdict, str(ended)
            except* (NoReplyError, ProtocolError, OSError) as group:
                error = _first(group)
                is_cut = isinstance(error, NoReplyError) and 0 < len(error.partial) < 22
                outcome = "fail", f"a message is cut short: {error}" if is_cut else str(error)
        handlers.cancel_scope.cancel()
    if crashes and outcome[0] != "pass":
        outcome = outcome[0], f"{outcome[1]}; the handler raised {crashes[0]!r}"
    return CaseResult(name, *outcome, case.source)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _opener(
    server: tuple[str, int] | Handler, handlers: TaskGroup, crashes: list[Exception]
) -> Callable[[], Awaitable[ByteStream]]:
    async def serve(handler: Handler, stream: PipeStream) -> None:
        async with stream:
            try:
                with contextlib.suppress(*GONE):
                    await handler(stream)
            except Exception as error:
                crashes.append(error)

    async def open_stream() -> ByteStream:
        if not callable(server):
            with anyio.fail_after(10):
                return await Tcp.connect(Address.of(server))
        near, far = duplex()
        handlers.start_soon(serve, server, far)
        return near

    return open_stream
