"""Who may reach a task that is not their own."""

import inspect
from collections.abc import Awaitable, Callable

from devstack import Identity, Layer
from devstack.agent._base.errors import AgentError
from devstack.agent._base.identity import owner_of
from devstack.agent._records.events import EventBus
from devstack.agent._tasks.tasks import Tasks

ADMIN_SCOPE = "agent:admin"

ScopeChecker = Callable[[Identity, Identity, str], bool | Awaitable[bool]]


def _has_admin_scope(caller: Identity, owner: Identity, action: str) -> bool:
    return ADMIN_SCOPE in caller.scopes


class Access:
    def __init__(self, tasks: Tasks, events: EventBus, checker: ScopeChecker) -> None:
        if not callable(checker):
            raise TypeError(f"scope_checker is a function (caller, owner, action), not {checker!r}")
        self._tasks = tasks
        self._events = events
        self._checker = checker

    async def reach(self, caller: Identity, task_id: str, action: str) -> Identity:
        """Return a task's run. To whoever may not have it, the task does not exist."""
        who, run = owner_of(caller), self._tasks.locate(task_id)
        if run is not None and owner_of(run) != who:
            granted = self._checker(caller, run, action)
            if (await granted if inspect.isawaitable(granted) else granted) is not True:
                run = None
            else:
                self._events.publish(run, "audit.admin_access", action=action, by=who._asdict())
        if run is None:
            raise AgentError("not_found", "there is no such task")
        return run


async def _default() -> ScopeChecker:
    return _has_admin_scope


scope_checker = Layer("scope_checker", _default)
