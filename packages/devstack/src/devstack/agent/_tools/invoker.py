"""The only way in which a tool is called: checked, gated, timed, retried and audited.

    find it -> check the arguments -> approval -> OAuth token -> (not while paused) -> attempts

Arguments are copied first, so what runs is what was approved.
"""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from devstack import ConfigError, Identity, Layer
from devstack._common.threads import Threads
from devstack.agent._base.errors import AgentError, summary, unknown
from devstack.agent._base.json import as_text, plain
from devstack.agent._base.settings import AgentConfig
from devstack.agent._records.audit import Audit, without
from devstack.agent._records.events import EventBus
from devstack.agent._records.stores.interface import Artifacts
from devstack.agent._records.telemetry import Telemetry, inside_span
from devstack.agent._tasks.approvals import Approvals
from devstack.agent._tasks.pauses import Pauses, Refusal
from devstack.agent._tools.call import Call, Stage
from devstack.agent._tools.catalog import Catalog
from devstack.agent._tools.oauth import OAuth
from devstack.agent._tools.tool import Bind, Observation, Tool, ToolContext

log = logging.getLogger("devstack.agent")

_PREVIEW = 2000
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 5.0
_THREAD_PATIENCE = 1.0


@dataclass
class _Invocation:
    """A call while it is under way in this process."""

    run: Identity
    call: Call
    advance: Callable[[Stage], None]
    bind: Bind = field(init=False)
    token: str | None = None
    attempts: int = 0

    def observed(self, status: Literal["ok", "failed", "rejected"], **what: Any) -> Observation:
        call = self.call
        return Observation(call.tool, call.arguments, status, call_id=call.call_id, **what)


@dataclass
class Invoker:
    catalog: Catalog
    _audit: Audit
    _events: EventBus
    _pauses: Pauses
    _approvals: Approvals | None
    _oauth: OAuth | None
    _artifacts: Artifacts | None
    _telemetry: Telemetry | None
    _max_result_bytes: int
    _threads: Threads

    async def prepare(self, run: Identity) -> None:
        """Do what `tools_for` needs. The run loop awaits this before it first asks a planner."""

    def tools_for(self, identity: Identity) -> list[Tool]:
        return list(self.catalog.tools.values())

    async def call(
        self, run: Identity, call: Call, advance: Callable[[Stage], None]
    ) -> Observation:
        """Take a call on from its stage, which `advance` sets and stores.

        A tool's error is an observation. Cancellation and the like of pytest.fail are raised.
        """
        this = _Invocation(run, call, advance)
        try:
            call.arguments = plain(call.arguments)
            tool = self.catalog.get(call.tool)
            this.bind = self.catalog.binders[call.tool]
            this.bind(call.arguments, ToolContext(run))  # Nobody is asked about a call so bad.
            if refusal := await self._pass_gates(tool, this):
                if refusal.status == "failed":
                    raise AgentError("oauth_failed", refusal.reason)
                return this.observed("rejected", error=refusal.reason)
            return self._completed(this, await self._attempts(tool, this))
        except asyncio.CancelledError:
            if this.attempts:
                self._failed(this, AgentError("cancelled", "the call was cancelled"))
            raise
        except (Exception, SystemExit) as error:
            return self._failed(this, error)
        except BaseException as error:
            self._failed(this, error)
            raise

    async def _pass_gates(self, tool: Tool, this: _Invocation) -> Refusal | None:
        call = this.call
        # A question that was put before a restart stands, even if the new config would not ask it.
        if call.stage == "asking" or (tool.approval and call.stage == "chosen"):
            if self._approvals is None:
                raise AgentError("tool_error", "it needs approval, and that layer is absent")
            this.advance("asking")
            if refusal := await self._approvals.ask(this.run, call.details, call.pause_token):
                return refusal
            this.advance("approved")
        if tool.oauth is not None:
            if self._oauth is None:
                raise AgentError("tool_error", "it needs OAuth, and that layer is absent")
            token = await self._oauth.token_for(this.run, tool.oauth, call.details)
            if isinstance(token, Refusal):
                return token
            this.token = token
        return None

    async def _attempts(self, tool: Tool, this: _Invocation) -> Any:
        while True:
            await self._pauses.until_released(this.run)
            this.advance("running")
            this.attempts += 1
            self._events.publish(
                this.run, "tool.invoked", **this.call.details, attempt=this.attempts
            )
            try:
                with inside_span(self._telemetry, this.call.call_id):
                    return await self._attempt(tool, this)
            except Exception as error:
                if this.attempts > tool.retries:
                    raise
                self._failed(this, error, retrying=True)
            await asyncio.sleep(min(_FIRST_BACKOFF * 2 ** (this.attempts - 1), _LONGEST_BACKOFF))

    async def _attempt(self, tool: Tool, this: _Invocation) -> Any:
        if faults := self.catalog.faults.get(tool.name):
            raise faults.popleft()
        context = ToolContext(this.run, this.token)
        bound = this.bind(this.call.arguments, context)
        try:
            async with asyncio.timeout(tool.timeout) as deadline:
                if inspect.iscoroutinefunction(bound):
                    return await bound()
                value = await self._threads.start(bound, f"devstack-tool-{tool.name}").result()
                return await value if inspect.isawaitable(value) else value
        except BaseException as error:
            context.cancelled.set()
            if isinstance(error, TimeoutError) and deadline.expired():
                raise AgentError("timeout", f"no result within {tool.timeout:g} s") from None
            if isinstance(error, asyncio.CancelledError) and not this_task().cancelling():
                raise AgentError("tool_error", "something that it awaited was cancelled") from None
            raise

    def _completed(self, this: _Invocation, value: Any) -> Observation:
        try:
            result = without(this.token, plain(value))
        except ValueError as error:
            raise AgentError("tool_error", f"its result has no JSON form: {error}") from None
        text = as_text(result)
        content = text.encode(errors="replace")
        if self._artifacts is None or len(content) <= self._max_result_bytes:
            self._events.publish(this.run, "tool.completed", **this.call.details, result=result)
            return this.observed("ok", result=result)
        artifact = self._artifacts.put(this.run, content)
        stored = {"artifact": artifact, "size": len(content)}
        self._events.publish(this.run, "tool.completed", **this.call.details, **stored)
        preview = text[: min(_PREVIEW, self._max_result_bytes)]
        return this.observed("ok", result=preview, artifact=artifact)

    def _failed(
        self, this: _Invocation, error: BaseException, *, retrying: bool = False
    ) -> Observation:
        if not isinstance(error, AgentError):
            known = [this.call.arguments, {"token": this.token}]
            self._audit.log_crash(f"tool {this.call.tool!r} raised", error, beside=known)
        code = error.code if isinstance(error, AgentError) else "tool_error"
        message = without(this.token, summary(error))
        outcome = {"code": code, "error": message, "retrying": retrying}
        self._events.publish(this.run, "tool.failed", **this.call.details, **outcome)
        return this.observed("failed", error=message)


def this_task() -> "asyncio.Task[Any]":
    task = asyncio.current_task()
    assert task is not None
    return task


async def _open(
    config: AgentConfig,
    audit: Audit,
    events: EventBus,
    catalog: Catalog,
    pauses: Pauses,
    approvals: Approvals | None = None,
    oauth: OAuth | None = None,
    artifacts: Artifacts | None = None,
    telemetry: Telemetry | None = None,
) -> AsyncIterator[Invoker]:
    for tool in catalog.tools.values():
        if oauth is not None and tool.oauth is not None and tool.oauth not in oauth.providers:
            reason = unknown("OAuth provider", tool.oauth, oauth.providers)
            raise ConfigError(f"tool {tool.name!r}: {reason}")
    limit, threads = config.catalog.max_result_bytes, Threads("devstack-tool")
    yield Invoker(
        catalog, audit, events, pauses, approvals, oauth, artifacts, telemetry, limit, threads
    )
    if left := await threads.drain(_THREAD_PATIENCE):
        log.warning("left running, since a thread cannot be cancelled: %s", ", ".join(left))


invoker = Layer("invoker", _open, optional=["mcp"])
