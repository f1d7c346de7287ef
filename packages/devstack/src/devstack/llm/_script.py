"""The script: which reply a request takes, what went wrong, and a record of it all.

There is no lock. Only the server's loop takes replies, and each change to a list is atomic.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from devstack.llm._replies import Content, Reply, content_of
from devstack.llm._requests import SeenRequest, View
from devstack.llm._transcript import Exchange, shorten

Step: TypeAlias = str | Reply | Callable[[SeenRequest], str | Reply | Awaitable[str | Reply]]
Condition: TypeAlias = str | Callable[[SeenRequest], object]


@dataclass(frozen=True, eq=False)
class _Entry:
    step: Step
    when: Condition | None

    def is_meant_for(self, request: SeenRequest) -> bool:
        if isinstance(self.when, str):
            return self.when in request.user_text or self.when in request.system_text
        return self.when is not None and bool(self.when(request))

    def __str__(self) -> str:
        step = shorten(_describe(self.step))
        return step if self.when is None else f"{step}, when {_describe(self.when)}"


class Script:
    def __init__(self, default: Step | None = None) -> None:
        self.default = default
        self.entries: list[_Entry] = []
        self.exchanges: list[Exchange] = []
        self.embedding_requests: list[SeenRequest] = []
        self.models = ["scripted"]
        self._failures: list[AssertionError] = []

    def add(self, steps: Iterable[Step], when: Condition | None) -> None:
        if inspect.iscoroutinefunction(when) or not (
            when is None or isinstance(when, str) or callable(when)
        ):
            raise TypeError(f"when= is a str or a sync function of the request, not {when!r}")
        self.entries.extend([_Entry(checked(step), when) for step in steps])

    def refuse(self, request: SeenRequest, view: View, refusal: Content) -> None:
        self.exchanges.append(Exchange(request, view, refusal))

    async def answer(self, request: SeenRequest, view: View) -> Content:
        self.exchanges.append(exchange := Exchange(request, view))
        exchange.reply = await self._reply(request, view, len(self.exchanges))
        return exchange.reply

    async def _reply(self, request: SeenRequest, view: View, number: int) -> Content:
        try:
            step = self._take(request)
            reply: object = step(request) if callable(step) else step
            if inspect.isawaitable(reply):
                reply = await reply
            if step is not None and not isinstance(reply, str | Reply):
                raise TypeError(f"a reply function must return a str or a Reply, not {reply!r}")
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # Such as pytest.fail's, which a retry would cover up.
            problem = f"ScriptedLLM's reply to request {number} raised {error!r}"
            return self.fail(problem, "script_failed", cause=error)
        if isinstance(reply, str | Reply):
            return Content(reply) if isinstance(reply, str) else content_of(reply)
        last = view.turns[-1].text if view.turns else ""
        advice = "Add one, or set a default."
        if self.entries:
            advice = f"It meets the condition of none of these:{self._unused()}"
        problem = f"ScriptedLLM has no reply left for request {number}, whose last message is "
        return self.fail(f"{problem}{last!r:.300}. {advice}", "script_exhausted")

    def _take(self, request: SeenRequest) -> Step | None:
        waiting = self.entries.copy()
        entry = next((each for each in waiting if each.is_meant_for(request)), None)
        entry = entry or next((each for each in waiting if each.when is None), None)
        if entry is None:
            return self.default
        self.entries.remove(entry)
        return entry.step

    def fail(
        self, problem: str, code: str, *, status: int = 400, cause: BaseException | None = None
    ) -> Content:
        """Keep a failure for `report`, and return it as an error that no SDK retries."""
        failure = AssertionError(problem)
        failure.__cause__ = cause
        self._failures.append(failure)
        return Content(problem, "error", status=status, code=code)

    def report(self, pending: BaseException | None) -> None:
        """Raise the first new failure, unless that would hide an error already on its way."""
        __tracebackhide__ = True
        failures, self._failures = self._failures, []
        if failures and pending is None:
            raise failures[0]
        if failures and pending is not None:
            pending.add_note(f"also: {failures[0]}")

    def require_all_used(self) -> None:
        __tracebackhide__ = True
        if self.entries:
            raise AssertionError(
                f"No request took these replies of the script:{self._unused()}\n"
                "For a reply that may go unused, set `devstack_llm.default`."
            )

    def _unused(self) -> str:
        return "".join(f"\n  {entry}" for entry in self.entries.copy())


def checked(step: Step) -> Step:
    if isinstance(step, str | Reply) or callable(step):
        return step
    raise TypeError(f"a reply is a str, a Reply or a function of the request, not {step!r}")


def _describe(value: Step | Condition) -> str:
    if isinstance(value, Reply):
        return str(content_of(value))
    return f"{value.__name__}(request)" if inspect.isroutine(value) else repr(value)
