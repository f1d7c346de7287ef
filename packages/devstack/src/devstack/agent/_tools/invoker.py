"""The only way in which a tool is called: checked, gated, timed, retried and audited.

    find it -> check the arguments -> approval -> OAuth token -> (not while paused) -> attempts

Arguments are copied first, so what runs is what was approved.
"""

import asyncio
import inspect
import logging
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from devstack import ConfigError, Identity, Layer
from devstack._common.threads import Threads
from devstack.agent._base.errors import AgentError, summary, unknown
from devstack.agent._base.json import as_text, plain
from devstack.agent._base.settings import AgentConfig
from devstack.agent._records.audit import Audit, without
from devstack.agent._records.events import EventBus
from devstack.agent._records.stores.interface import Artifacts
from devstack.agent._tasks.approvals import Approvals
from devstack.agent._tasks.pauses import Pauses, Refusal
from devstack.agent._tools.catalog import Catalog
from devstack.agent._tools.oauth import OAuth
from devstack.agent._tools.tool import Bind, Observation, Tool, ToolContext

log = logging.getLogger("devstack.agent")

_PREVIEW = 2000
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 5.0
_THREAD_PATIENCE = 1.0


@dataclass
class _Call:
    run: Identity
    tool: str
    arguments: Any = None
    bind: Bind = field(init=False)
    token: str | None = None
    attempts: int = 0
    call_id: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def details(self) -> dict[str, Any]:
        # Every event has the arguments, so that redaction knows their secrets if they are echoed.
        return {"call_id": self.call_id, "tool": self.tool, "arguments": self.arguments}


@dataclass
class Invoker:
    catalog: Catalog
    _audit: Audit
    _events: EventBus
    _pauses: Pauses
    _approvals: Approvals | None
    _oauth: OAuth | None
    _artifacts: Artifacts | None
    _max_result_bytes: int
    _threads: Threads

    async def call(self, run: Identity, name: str, arguments: Any) -> Observation:
        """A tool's error is an observation. Cancellation and the like of pytest.fail are raised."""
        call = _Call(run, name)
        try:
            call.arguments = plain(arguments)
            tool = self.catalog.get(name)
            call.bind = self.catalog.binders[name]
            call.bind(call.arguments, ToolContext(run))  # Nobody is asked about a call so bad.
            if refusal := await self._pass_gates(tool, call):
                if refusal.status == "failed":
                    raise AgentError("oauth_failed", refusal.reason)
                return Observation(name, call.arguments, "rejected", error=refusal.reason)
            return self._completed(call, await self._attempts(tool, call))
        except asyncio.CancelledError:
            if call.attempts:
                self._failed(call, AgentError("cancelled", "the call was cancelled"))
            raise
        except (Exception, SystemExit) as error:
            return self._failed(call, error)
        except BaseException as error:
            self._failed(call, error)
            raise

    async def _pass_gates(self, tool: Tool, call: _Call) -> Refusal | None:
        if tool.approval:
            if self._approvals is None:
                raise AgentError("tool_error", "it needs approval, and that layer is absent")
            if refusal := await self._approvals.ask(call.run, call.details):
                return refusal
        if tool.oauth is not None:
            if self._oauth is None:
                raise AgentError("tool_error", "it needs OAuth, and that layer is absent")
            token = await self._oauth.token_for(call.run, tool.oauth, call.details)
            if isinstance(token, Refusal):
                return token
            call.token = token
        return None

    async def _attempts(self, tool: Tool, call: _Call) -> Any:
        while True:
            await self._pauses.until_released(call.run)
            call.attempts += 1
            self._events.publish(call.run, "tool.invoked", **call.details, attempt=call.attempts)
            try:
                return await self._attempt(tool, call)
            except Exception as error:
                if call.attempts > tool.retries:
                    raise
                self._failed(call, error, retrying=True)
            await asyncio.sleep(min(_FIRST_BACKOFF * 2 ** (call.attempts - 1), _LONGEST_BACKOFF))

    async def _attempt(self, tool: Tool, call: _Call) -> Any:
        if faults := self.catalog.faults.get(tool.name):
            raise faults.popleft()
        context = ToolContext(call.run, call.token)
        bound = call.bind(call.arguments, context)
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

    def _completed(self, call: _Call, value: Any) -> Observation:
        try:
            result = without(call.token, plain(value))
        except ValueError as error:
            raise AgentError("tool_error", f"its result has no JSON form: {error}") from None
        text = as_text(result)
        content = text.encode(errors="replace")
        if self._artifacts is None or len(content) <= self._max_result_bytes:
            self._events.publish(call.run, "tool.completed", **call.details, result=result)
            return Observation(call.tool, call.arguments, "ok", result)
        artifact = self._artifacts.put(call.run, content)
        stored = {"artifact": artifact, "size": len(content)}
        self._events.publish(call.run, "tool.completed", **call.details, **stored)
        preview = text[: min(_PREVIEW, self._max_result_bytes)]
        return Observation(call.tool, call.arguments, "ok", preview, artifact=artifact)

    def _failed(self, call: _Call, error: BaseException, *, retrying: bool = False) -> Observation:
        if not isinstance(error, AgentError):
            known = [call.arguments, {"token": call.token}]
            self._audit.log_crash(f"tool {call.tool!r} raised", error, beside=known)
        code = error.code if isinstance(error, AgentError) else "tool_error"
        message = without(call.token, summary(error))
        outcome = {"code": code, "error": message, "retrying": retrying}
        self._events.publish(call.run, "tool.failed", **call.details, **outcome)
        return Observation(call.tool, call.arguments, "failed", error=message)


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
) -> AsyncIterator[Invoker]:
    for tool in catalog.tools.values():
        if oauth is not None and tool.oauth is not None and tool.oauth not in oauth.providers:
            reason = unknown("OAuth provider", tool.oauth, oauth.providers)
            raise ConfigError(f"tool {tool.name!r}: {reason}")
    limit, threads = config.catalog.max_result_bytes, Threads("devstack-tool")
    yield Invoker(catalog, audit, events, pauses, approvals, oauth, artifacts, limit, threads)
    if left := await threads.drain(_THREAD_PATIENCE):
        log.warning("left running, since a thread cannot be cancelled: %s", ", ".join(left))


invoker = Layer("invoker", _open, optional=["mcp"])
