"""How a case is registered, and how it reaches its verdict.

A case is an async function. It passes by returning, and `verdict` ends it in any other way. A
message that is missing or malformed fails it. Two rules hold for all cases:

- A case about robustness never fails, because no specification demands what it tries. It warns.
- What goes wrong within `preparing()` is another case's subject, so this case was not tried.

A case that expects a refusal first sees that the server grants the proper form of the same request.
Otherwise a server that refuses everything would pass.
"""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

from socksharness._clients.steps import NoReplyError
from socksharness._conformance.results import Verdict
from socksharness._wire.socks import ProtocolError

T = TypeVar("T")
Run: TypeAlias = Callable[[Any], Awaitable[str | None]]
R = TypeVar("R", bound=Run)

_NOT_TRIED = "not tried: "


class Case(NamedTuple):
    source: str
    run: Run
    """It may return a detail. Its docstring says what it expects."""
    needs_login: bool | None
    """True runs it only with a login, and False only without one."""


class Cases(dict[str, Case]):
    """Cases by their ids. As a decorator, it adds a case under its function's name."""

    def __call__(self, source: str, *, needs_login: bool | None = None) -> Callable[[R], R]:
        def register(function: R) -> R:
            self[function.__name__.replace("_", "-")] = Case(source, function, needs_login)
            return function

        return register


class VerdictError(Exception):
    """Ends a case with some other verdict than a pass."""

    def __init__(self, verdict: Verdict, detail: str) -> None:
        super().__init__(detail)
        self.verdict = verdict
        self.reason = detail.removeprefix(_NOT_TRIED)


SETBACKS = (VerdictError, NoReplyError, ProtocolError)
"""How a step ends when the server does not do what the step expects."""


def verdict(verdict: Verdict, detail: str) -> NoReturn:
    raise VerdictError(verdict, detail)


def require(condition: object, detail: str, otherwise: Verdict = "fail") -> None:
    if not condition:
        verdict(otherwise, detail)


def not_tried(reason: str) -> NoReturn:
    verdict("unsupported", _NOT_TRIED + reason)


def explain(error: BaseException) -> str:
    if isinstance(error, NoReplyError) and error.partial:
        return f"a message is cut short: {error}"
    return error.reason if isinstance(error, VerdictError) else str(error) or repr(error)


@contextlib.contextmanager
def preparing() -> Iterator[None]:
    """Mark the steps that only lead up to what a case is about."""
    try:
        yield
    except SETBACKS as error:
        not_tried(explain(error))


async def tolerate_silence(step: Awaitable[T], what: str = "no reply") -> T:
    """No answer at all is only a warning. A message that is cut short still fails."""
    try:
        return await step
    except NoReplyError as error:
        if error.partial:
            raise
        verdict("warn", f"{what}: {error}")


async def or_nothing(step: Awaitable[T]) -> T | None:
    """For input that no rule covers, where closing is a fair answer and hanging is not."""
    try:
        return await step
    except NoReplyError as error:
        require(error.why != "timeout", "it neither answers nor closes", "warn")
        if error.partial:
            raise
        return None
