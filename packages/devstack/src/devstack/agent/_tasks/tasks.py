"""Tasks, and the only moves that they can make.

    pending -> running -> complete
                 |  ^
                 v  |         Each of the three unfinished states can also go
                paused        to failed or to cancelled.

A call names its task by an identity whose `run` is the task's id.

A paused task outlives the process if its "progress" has been kept. What is kept is deleted before
the task moves on, so that no crash can bring back a gate whose call has run.
"""

import contextlib
import logging
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from devstack import Identity, Layer
from devstack.agent._base.errors import AgentError
from devstack.agent._base.identity import RUNTIME, owner_of, run_of
from devstack.agent._base.json import plain
from devstack.agent._records.events import EventBus
from devstack.agent._records.stores.interface import State, shelves_of
from devstack.agent._tasks.sessions import Sessions

log = logging.getLogger("devstack.agent")

Status = Literal["pending", "running", "paused", "complete", "failed", "cancelled"]

_UNFINISHED: tuple[Status, ...] = ("pending", "running", "paused")
_MOVES: dict[tuple[Status, Status], str] = {
    ("pending", "running"): "task.started",
    ("running", "paused"): "task.paused",
    ("paused", "running"): "task.resumed",
    ("running", "complete"): "task.completed",
    **{(status, "failed"): "task.failed" for status in _UNFINISHED},
    **{(status, "cancelled"): "task.cancelled" for status in _UNFINISHED},
}


@dataclass(frozen=True)
class Task:
    task_id: str
    query: str
    status: Status = "pending"
    notes: list[str] = field(default_factory=list)
    result: Any = None
    error: str | None = None
    code: str | None = None
    created_at: float = field(default_factory=time.time)
    updated_at: float = field(default_factory=time.time)

    @property
    def ended(self) -> bool:
        return self.status not in _UNFINISHED


Watcher = Callable[[Identity, Task], None]


class Tasks:
    def __init__(self, state: State, events: EventBus, sessions: Sessions) -> None:
        self.durable = shelves_of(state).durable
        self._state = state
        self._events = events
        self._sessions = sessions
        self._live: dict[str, tuple[Identity, Task]] = {}
        self._watchers: list[Watcher] = []

    def get(self, run: Identity) -> Task:
        identity, task = self._live.get(run_of(run), (None, None))
        if identity and task and owner_of(identity) == owner_of(run):
            return task
        if (record := self._state.get(run, "task", run_of(run))) is None:
            raise AgentError("not_found", "there is no such task")
        return Task(**record)

    def of(self, identity: Identity) -> list[Task]:
        records = self._state.items(identity, "task")
        return [self._live[i][1] if i in self._live else Task(**records[i]) for i in records]

    def unfinished(self) -> list[tuple[Identity, Task]]:
        return [(run, task) for run, task in self._live.values() if not task.ended]

    def locate(self, task_id: str) -> Identity | None:
        """Return whose a task is. The caller must decide who may know."""
        record = self._state.get(RUNTIME, "task_owner", task_id)
        if record is None:
            return None
        tenant, user, session = record["owner"]
        return Identity(tenant, user, session, frozenset(record["scopes"]), run=task_id)

    def spawn(self, identity: Identity, query: str, idempotency_key: str | None = None) -> Identity:
        """Return the run of a new task, or of the one that this key has already started."""
        self._sessions.use(identity)
        if idempotency_key and (earlier := self._started_by(identity, idempotency_key, query)):
            return earlier
        task = Task(uuid.uuid4().hex, query)
        run = replace(identity, run=task.task_id)
        # The task's own record comes last. After a crash, the others mean nothing without it.
        owner = {"owner": owner_of(identity), "scopes": sorted(identity.scopes)}
        self._state.put(RUNTIME, "task_owner", task.task_id, owner)
        self._state.put(RUNTIME, "unfinished", task.task_id, True)
        if idempotency_key:
            self._state.put(run, "idempotency", idempotency_key, [task.task_id, query])
        self._save(run, task)
        self._announce(run, task, "task.spawned", {"query": query})
        return run

    def _started_by(self, identity: Identity, key: str, query: str) -> Identity | None:
        task_id, first_query = self._state.get(identity, "idempotency", key) or ("", "")
        if self._state.get(identity, "task", task_id) is None:
            return None
        if query != first_query:
            raise AgentError("idempotency_conflict", "this key has started another query")
        return replace(identity, run=task_id)

    def move(self, run: Identity, status: Status, **details: Any) -> None:
        """Move a task. ``result``, ``error`` and ``code`` are kept; all go into the event."""
        task = self.get(run)
        if (event := _MOVES.get((task.status, status))) is None:
            raise AgentError("invalid_state", f"a {task.status} task cannot become {status}")
        kept = {key: plain(details[key]) for key in details.keys() & {"result", "error", "code"}}
        if task.status == "paused" and self.durable:
            self._discard_kept(run, stopping=status != "running")
        task = replace(task, status=status, updated_at=time.time(), **kept)
        self._save(run, task)
        self._announce(run, task, event, details)

    def amend(self, run: Identity, **changes: Any) -> None:
        task = self.get(run)
        if task.ended:
            raise AgentError("invalid_state", f"the task is {task.status} already")
        self._save(run, replace(task, updated_at=time.time(), **changes))

    def keep(self, run: Identity, part: Literal["progress", "held"], value: Any) -> None:
        """Store something that the next boot needs of a paused task."""
        if self.durable:
            self._state.put(run, f"paused {part}", run_of(run), value)
            shelves_of(self._state).flush()

    def kept(self, run: Identity, part: Literal["progress", "held"]) -> Any:
        return self._state.get(run, f"paused {part}", run_of(run))

    def _discard_kept(self, run: Identity, *, stopping: bool) -> None:
        try:
            for part in ("progress", "held"):
                self._state.delete(run, f"paused {part}", run_of(run))
            shelves_of(self._state).flush()
        except Exception:
            if not stopping:  # A full disk must not keep a task from stopping.
                raise

    def _save(self, run: Identity, task: Task) -> None:
        identity, _ = self._live.get(task.task_id, (run, None))
        try:
            self._state.put(run, "task", task.task_id, task)
        except Exception as error:
            if task.status not in ("failed", "cancelled"):
                raise
            # A full disk must not keep a task from stopping. The next boot fails it on record.
            log.error("task %s is %s, but not stored: %s", task.task_id, task.status, error)
        else:
            if task.ended:
                self._live.pop(task.task_id, None)
                with contextlib.suppress(Exception):  # Then the next boot removes it.
                    self._state.delete(RUNTIME, "unfinished", task.task_id)
                return
        self._live[task.task_id] = identity, task

    def _announce(self, run: Identity, task: Task, event: str, details: dict[str, Any]) -> None:
        self._events.publish(run, event, **details)
        for watcher in self._watchers:
            watcher(run, task)

    @contextlib.contextmanager
    def watching(self, watcher: Watcher) -> Iterator[None]:
        """Call `watcher` after each move. Events would not do, as one can be dropped."""
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    def recover(self) -> None:
        for task_id in self._state.items(RUNTIME, "unfinished"):
            run = self.locate(task_id)
            record = run and self._state.get(run, "task", task_id)
            if not run or not record or (task := Task(**record)).ended:
                self._state.delete(RUNTIME, "unfinished", task_id)
            elif task.status == "pending" or self.kept(run, "progress"):
                self._live[task_id] = run, task
            else:
                error = "the runtime stopped while this task was under way"
                self.move(run, "failed", code="interrupted", error=error)


async def _open(state: State, events: EventBus, sessions: Sessions) -> Tasks:
    registry = Tasks(state, events, sessions)
    registry.recover()
    return registry


# Telemetry starts first and closes last, so that it sees every move.
tasks = Layer("tasks", _open, optional=["telemetry"])
