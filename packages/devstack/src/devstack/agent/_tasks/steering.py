"""The controls. Each takes effect in the turn in which it arrives, whatever its task is doing."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import pydantic

from devstack import Identity, Layer
from devstack.agent._base.errors import AgentError, problems, unknown
from devstack.agent._base.identity import owner_of
from devstack.agent._records.events import EventBus
from devstack.agent._tasks.approvals import Approvals
from devstack.agent._tasks.pauses import Pauses, Refusal
from devstack.agent._tasks.sessions import Session, Sessions
from devstack.agent._tasks.tasks import Task, Tasks

_ADMIN_SCOPE = "agent:admin"
_MOST_NOTES = 100

ScopeChecker = Callable[[Identity, Identity, str], bool | Awaitable[bool]]
"""Whether a caller may do some action to the task of another owner."""

_Text = Annotated[str, pydantic.Field(pattern=r"\S", max_length=64 * 1024)]
_Key = Annotated[str, pydantic.Field(min_length=1, max_length=255)]


class _Request(pydantic.BaseModel):
    # A body that names a tenant or a scope is refused, rather than seeming to have been obeyed.
    model_config = pydantic.ConfigDict(extra="forbid")


class _Start(_Request):
    query: _Text
    idempotency_key: _Key | None = None


class _OnTask(_Request):
    task_id: _Key


class _Cancel(_OnTask):
    reason: _Text | None = None


class _Redirect(_OnTask):
    query: _Text


class _InjectContext(_OnTask):
    context: _Text


class _Approve(_OnTask):
    pause_token: _Key


class _Reject(_OnTask):
    pause_token: _Key
    reason: _Text | None = None


_METHODS: dict[str, type[_Request]] = {
    "start": _Start,
    "cancel": _Cancel,
    "pause": _OnTask,
    "resume": _OnTask,
    "redirect": _Redirect,
    "inject_context": _InjectContext,
    "approve": _Approve,
    "reject": _Reject,
}


@dataclass(frozen=True)
class Steering:
    events: EventBus
    sessions: Sessions
    tasks: Tasks
    pauses: Pauses
    checker: ScopeChecker
    approvals: Approvals | None

    async def apply(self, caller: Identity, method: str, body: Mapping[str, Any]) -> Task:
        """Apply a control, and return its task. Raise `AgentError` if it is refused."""
        owner_of(caller)
        witness = replace(caller, run=None)
        try:
            request = _parse(method, body)
            if isinstance(request, _Start):
                run = self.tasks.spawn(caller, request.query, request.idempotency_key)
            else:
                assert isinstance(request, _OnTask)
                run = await self.reach(caller, request.task_id, method)
                if owner_of(run) == owner_of(caller):
                    witness = run
                self._steer(run, method, request, caller)
        except AgentError as error:
            refusal = {"method": method[:100], "code": error.code, "error": error.message}
            self.events.publish(witness, "control.rejected", **refusal)
            raise
        details = request.model_dump(include={"query", "context", "reason"}, exclude_none=True)
        self.events.publish(run, "control.applied", method=method, by=caller.user, **details)
        return self.tasks.get(run)

    async def reach(self, caller: Identity, task_id: str, action: str) -> Identity:
        """Return a task's run. To whoever may not have it, the task does not exist."""
        who, run = owner_of(caller), self.tasks.locate(task_id)
        if run is not None and owner_of(run) != who:
            granted = self.checker(caller, run, action)
            if (await granted if inspect.isawaitable(granted) else granted) is not True:
                run = None
            else:
                self.events.publish(run, "audit.admin_access", action=action, by=who._asdict())
        if run is None:
            raise AgentError("not_found", "there is no such task")
        return run

    def _steer(self, run: Identity, method: str, request: _OnTask, caller: Identity) -> None:
        match request:
            case _Cancel(reason=reason):
                self.tasks.move(run, "cancelled", reason=reason)
            case _ if method == "pause":
                self.pauses.hold(run)
            case _ if method == "resume":
                self.pauses.release(run)
            case _Redirect(query=query):
                self.tasks.amend(run, query=query)
                # They ask about calls that were made for the old goal.
                for gate in self.pauses.open_gates(run):
                    refusal = Refusal("rejected", "the task was redirected")
                    self.pauses.resolve(gate, refusal, by=caller.user)
            case _InjectContext(context=note):
                if len(notes := self.tasks.get(run).notes) >= _MOST_NOTES:
                    raise AgentError("too_large", f"a task takes at most {_MOST_NOTES} contexts")
                self.tasks.amend(run, notes=[*notes, note])
            case _Approve(pause_token=token) if self.approvals:
                self.approvals.approve(run, token, caller)
            case _Reject(pause_token=token, reason=reason) if self.approvals:
                self.approvals.reject(run, token, caller, reason)
            case _:
                raise AgentError("unknown_gate", "there are no gates, as that layer is absent")

    def close_session(self, identity: Identity) -> Session:
        """Cancel the session's unfinished tasks, and close it."""
        for run, _ in self.tasks.unfinished():
            if owner_of(run) == owner_of(identity):
                self.tasks.move(run, "cancelled", reason="its session was closed")
        return self.sessions.close(identity)


def _parse(method: str, body: Mapping[str, Any]) -> _Request:
    if method not in _METHODS:
        raise AgentError("unknown_method", unknown("control", method[:100], _METHODS))
    try:
        return _METHODS[method].model_validate(body)
    except pydantic.ValidationError as error:
        too_long = any(problem["type"] == "string_too_long" for problem in error.errors())
        raise AgentError("too_large" if too_long else "bad_request", problems(error)) from None


async def _default_checker() -> ScopeChecker:
    return lambda caller, owner, action: _ADMIN_SCOPE in caller.scopes


async def _open(
    events: EventBus,
    sessions: Sessions,
    tasks: Tasks,
    pauses: Pauses,
    scope_checker: ScopeChecker,
    approvals: Approvals | None = None,
) -> Steering:
    if not callable(scope_checker):
        raise TypeError(
            f"scope_checker is a function (caller, owner, action), not {scope_checker!r}"
        )
    return Steering(events, sessions, tasks, pauses, scope_checker, approvals)


scope_checker = Layer("scope_checker", _default_checker)
steering = Layer("steering", _open)
