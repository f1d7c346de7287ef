"""The only way in which a tool is called: checked, gated, timed, retried and audited.

    find it -> check the arguments -> approval -> attempts, each with a token and not while paused

Arguments are copied first, so what runs is what was approved. Beyond the tool's `retries`, an
attempt is repeated only if an MCP server refused its token, and so did not run it.
"""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from devstack import Identity, Layer
from devstack._common.threads import Threads
from devstack.agent._base.errors import AgentError, summary
from devstack.agent._base.identity import DEV, across_sessions
from devstack.agent._base.json import plain
from devstack.agent._base.settings import AgentConfig
from devstack.agent._records.audit import Audit, without
from devstack.agent._records.events import EventBus
from devstack.agent._records.stores.interface import Artifacts
from devstack.agent._records.telemetry import Telemetry, inside_span
from devstack.agent._tasks.approvals import Approvals
from devstack.agent._tasks.pauses import Pauses
from devstack.agent._tools.call import Call, Stage
from devstack.agent._tools.catalog import Catalog
from devstack.agent._tools.oauth.access import Access, RejectedError, TokenRefusedError
from devstack.agent._tools.oauth.gate import OAuth
from devstack.agent._tools.results import Results
from devstack.agent._tools.tool import Entry, Observation, Tool, ToolContext

log = logging.getLogger("devstack.agent")

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 5.0
_THREAD_PATIENCE = 1.0
_LISTING_PATIENCE = 5.0


@dataclass
class _Invocation:
    """A call while it is under way in this process."""

    run: Identity
    call: Call
    advance: Callable[[Stage], None]
    token: str | None = None
    attempts: int = 0


@dataclass
class Invoker:
    catalog: Catalog
    _audit: Audit
    _events: EventBus
    _pauses: Pauses
    _approvals: Approvals | None
    _oauth: OAuth | None
    _telemetry: Telemetry | None
    _results: Results
    _threads: Threads

    async def prepare(self, run: Identity) -> None:
        """Do what `tools_for` needs. The run loop awaits this before it first asks a planner.

        It asks nobody to sign in, and a server's failure only leaves its door in the list.
        """

        async def refresh(server: str, door: Entry) -> None:
            access = Access(self._oauth, run, door, None)
            with contextlib.suppress(AgentError, TimeoutError):
                await _list_behind(door, run, access, _LISTING_PATIENCE)
            if access.token is None:
                self.catalog.withdraw(server, across_sessions(run))

        if doors := self.catalog.doors:
            await asyncio.gather(*(refresh(*each) for each in doors.items()))

    def tools_for(self, identity: Identity) -> list[Tool]:
        return self.catalog.tools_for(identity)

    async def call(
        self, run: Identity, call: Call, advance: Callable[[Stage], None]
    ) -> Observation:
        """Take a call on from its stage, which `advance` sets and stores.

        A tool's error is an observation. Cancellation and the like of pytest.fail are raised.
        """
        this = _Invocation(run, call, advance)
        given, call.arguments = call.arguments, None  # What has no JSON form cannot be stored.
        try:
            call.arguments = plain(given)
            entry = await self._find(this)
            entry.bind(call.arguments, ToolContext(run))  # Nobody is asked about a call so bad.
            # A question from before a restart stands, even if the new config would not ask it.
            if call.stage == "asking" or (entry.tool.approval and call.stage == "chosen"):
                await self._approve(this)
            value = await self._attempts(entry, this)
            seen, told = self._results.fill(call.observed("ok"), run, value, this.token)
            self._events.publish(run, "tool.completed", **call.details, **told)
            return seen
        except RejectedError as rejection:
            return call.observed("rejected", error=rejection.message)
        except asyncio.CancelledError:
            if this.attempts:
                self._failed(this, AgentError("cancelled", "the call was cancelled"))
            raise
        except (Exception, SystemExit) as error:
            return self._failed(this, error)
        except BaseException as error:
            self._failed(this, error)
            raise

    async def _find(self, this: _Invocation) -> Entry:
        if door := self.catalog.door_to(this.run, this.call.tool):
            if this.call.stage == "asking":  # Its gate opens again with no token and no server.
                await self._approve(this)
            access = Access(self._oauth, this.run, door, this.call.details)
            try:
                await _list_behind(door, this.run, access, door.tool.timeout)
            except TimeoutError:
                raise AgentError("timeout", f"{door.tool.source} did not list its tools") from None
            finally:
                this.token = access.token
        return self.catalog.find(this.run, this.call.tool)

    async def _approve(self, this: _Invocation) -> None:
        if self._approvals is None:
            raise AgentError("tool_error", "it needs approval, and that layer is absent")
        this.advance("asking")
        if refusal := await self._approvals.ask(this.run, this.call.details, this.call.pause_token):
            raise RejectedError(refusal.reason)
        this.advance("approved")

    async def _attempts(self, entry: Entry, this: _Invocation) -> Any:
        access = Access(self._oauth, this.run, entry, this.call.details)
        harmless, failures = this.call.stage, 0
        while True:
            if entry.tool.oauth is not None:
                await self._pauses.until_released(this.run)  # Or the token might go stale.
                this.token = await access.renew()
            await self._pauses.until_released(this.run)
            this.advance("running")
            this.attempts += 1
            self._events.publish(
                this.run, "tool.invoked", **this.call.details, attempt=this.attempts
            )
            try:
                with inside_span(self._telemetry, this.call.call_id):
                    return await self._attempt(entry, this)
            except TokenRefusedError as error:
                if not access.refused(error):
                    raise
                if not failures:  # An earlier attempt that failed may have had an effect.
                    this.advance(harmless)
                self._failed(this, error, retrying=True)
            except Exception as error:
                access.failed(error)
                if (failures := failures + 1) > entry.tool.retries:
                    raise
                self._failed(this, error, retrying=True)
                await asyncio.sleep(min(_FIRST_BACKOFF * 2 ** (failures - 1), _LONGEST_BACKOFF))

    async def _attempt(self, entry: Entry, this: _Invocation) -> Any:
        tool = entry.tool
        if faults := self.catalog.faults.get(tool.name):
            raise faults.popleft()
        context = ToolContext(this.run, this.token)
        bound = entry.bind(this.call.arguments, context)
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
        return this.call.observed("failed", error=message)


async def _list_behind(door: Entry, run: Identity, access: Access, patience: float | None) -> None:
    """Have a per-user server list its tools, as a call of its door does, but with no events."""
    while True:
        listing = door.bind({}, ToolContext(run, await access.renew()))
        try:
            async with asyncio.timeout(patience):
                await listing()
            return
        except TokenRefusedError as error:
            if not access.refused(error):
                raise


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
    mcp: object = None,
    approvals: Approvals | None = None,
    oauth: OAuth | None = None,
    artifacts: Artifacts | None = None,
    telemetry: Telemetry | None = None,
) -> AsyncIterator[Invoker]:
    if config.mcp and mcp is None:
        catalog.stand_in_for_unlisted(all_servers=True)
        catalog.check_names(policies=False)
    if oauth is not None:
        for name, entry in catalog.shared().items():
            oauth.check(f"tool {name!r}", entry.tool.oauth, entry.url)
        for name, policy in config.tools.items():
            if door := catalog.door_to(DEV, name):
                oauth.check(f"tools.{name}", policy.oauth, door.url)
    results, threads = Results(artifacts, config.catalog.max_result_bytes), Threads("devstack-tool")
    yield Invoker(catalog, audit, events, pauses, approvals, oauth, telemetry, results, threads)
    if left := await threads.drain(_THREAD_PATIENCE):
        log.warning("left running, since a thread cannot be cancelled: %s", ", ".join(left))


invoker = Layer("invoker", _open)
