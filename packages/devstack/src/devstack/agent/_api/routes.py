"""The routes under /v1. Those of an absent layer are absent too."""

import inspect
import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from devstack import Identity, Layer, Stack
from devstack.agent._api.stream import cursor_of, event_stream
from devstack.agent._api.wire import (
    Errors,
    body_of,
    caller,
    download,
    json_of,
    refuse_route,
    reply,
)
from devstack.agent._base.errors import AgentError
from devstack.agent._base.json import plain
from devstack.agent._base.settings import AgentConfig
from devstack.agent._base.tracing import continuing
from devstack.agent._records.audit import Audit
from devstack.agent._records.drafts import Drafts
from devstack.agent._records.events import EventBus
from devstack.agent._records.stores.interface import Artifacts
from devstack.agent._tasks.pauses import Pauses
from devstack.agent._tasks.sessions import Sessions
from devstack.agent._tasks.steering import Steering
from devstack.agent._tasks.tasks import Task, Tasks
from devstack.agent._tools.invoker import Invoker
from devstack.agent._tools.oauth.gate import OAuth

_TOOL_FIELDS = (
    *("name", "description", "schema", "source"),
    *("approval", "timeout", "retries", "oauth"),
)


@dataclass(frozen=True)
class _Core:
    limit: int
    audit: Audit
    events: EventBus
    sessions: Sessions
    tasks: Tasks
    pauses: Pauses
    steering: Steering

    def routes(self) -> list[Route]:
        return [
            Route("/control/{method}", self.control, methods=["POST"]),
            Route("/events", self.stream),
            Route("/tasks", self.list_tasks),
            Route("/tasks/{task_id}", self.read_task),
            Route("/sessions", self.list_sessions),
            Route("/sessions/{session_id:path}", self.session, methods=["GET", "DELETE"]),
        ]

    async def control(self, request: Request) -> Response:
        identity, method = caller(), request.path_params["method"]
        body = await json_of(request, self.limit)
        if method == "start" and (key := request.headers.get("idempotency-key")):
            body.setdefault("idempotency_key", key)
        with continuing(request.headers):
            task = await self.steering.apply(identity, method, body)
        return reply({"task_id": task.task_id, "status": task.status})

    async def stream(self, request: Request) -> Response:
        identity, after = caller(), cursor_of(request)
        expiry = float(identity.claims.get("exp", math.inf))
        if (task_id := request.query_params.get("task_id")) is not None:
            identity = await self.steering.reach(identity, task_id, "read")
        return event_stream(self.events, identity, after, expiry)

    async def list_tasks(self, request: Request) -> Response:
        identity = caller()
        return reply({"tasks": [self._shown(identity, task) for task in self.tasks.of(identity)]})

    async def read_task(self, request: Request) -> Response:
        run = await self.steering.reach(caller(), request.path_params["task_id"], "read")
        return reply(self._shown(run, self.tasks.get(run)))

    def _shown(self, owner: Identity, task: Task) -> dict[str, Any]:
        # Not redacted, or a model could hide a part of a command from whoever approves it.
        gates = [
            {"kind": gate.kind, "pause_token": gate.token, **gate.extras, **gate.call}
            for gate in self.pauses.open_gates(replace(owner, run=task.task_id))
        ]
        return {**plain(task), "error": self.audit.redact(task.error), "gates": gates}

    async def list_sessions(self, request: Request) -> Response:
        return reply({"sessions": self.sessions.of_user(caller())})

    async def session(self, request: Request) -> Response:
        if not (session_id := request.path_params["session_id"]):
            raise HTTPException(404)
        identity = replace(caller(), session=session_id)
        act = self.steering.close_session if request.method == "DELETE" else self.sessions.get
        return reply(act(identity))


def _tools(invoker: Invoker) -> list[Route]:
    async def list_tools(request: Request) -> Response:
        await invoker.prepare(identity := caller())
        tools = invoker.tools_for(identity)
        return reply({"tools": [{key: getattr(t, key) for key in _TOOL_FIELDS} for t in tools]})

    return [Route("/tools", list_tools)]


def _artifacts(artifacts: Artifacts) -> list[Route]:
    async def read(request: Request) -> Response:
        if (content := artifacts.get(caller(), request.path_params["artifact_id"])) is None:
            raise AgentError("not_found", "there is no such artifact")
        return download(content)

    return [Route("/artifacts/{artifact_id}", read)]


def _oauth(oauth: OAuth) -> list[Route]:
    async def callback(request: Request) -> Response:
        provider = await oauth.complete(request.state.identity, request.query_params)
        return reply({"provider": provider, "status": "authorized"})

    async def forget(request: Request) -> Response:
        if (provider := request.path_params["provider"]) not in oauth.providers:
            raise AgentError("not_found", "there is no such provider")
        oauth.forget(caller(), provider)
        return Response(status_code=204)

    return [
        Route("/oauth/callback", callback),
        Route("/oauth/tokens/{provider}", forget, methods=["DELETE"]),
    ]


def _drafts(drafts: Drafts, limit: int) -> list[Route]:
    async def list_drafts(request: Request) -> Response:
        sizes = drafts.sizes(caller())
        return reply({"drafts": [{"path": path, "size": size} for path, size in sizes.items()]})

    async def draft(request: Request) -> Response:
        identity, path = caller(), request.path_params["path"]
        if request.method == "PUT":
            content = await body_of(request, limit)
            new = drafts.write(identity, path, content)
            return reply({"path": path, "size": len(content)}, 201 if new else 200)
        if request.method == "DELETE":
            drafts.delete(identity, path)
            return Response(status_code=204)
        return download(drafts.read(identity, path))

    return [
        Route("/dev/drafts", list_drafts),
        Route("/dev/drafts/{path:path}", draft, methods=["GET", "PUT", "DELETE"]),
    ]


def _topology(topology: object) -> list[Route]:
    async def read(request: Request) -> Response:
        caller()
        snapshot = topology() if callable(topology) else topology
        return reply(await snapshot if inspect.isawaitable(snapshot) else snapshot)

    return [Route("/topology", read)]


async def _own_graph(stack: Stack) -> dict[str, Any]:
    """The same JSON as ``devstack plan --json`` prints."""
    return {"layers": [asdict(step) for step in stack.plan.steps.values()]}


async def _open(
    config: AgentConfig,
    audit: Audit,
    events: EventBus,
    sessions: Sessions,
    tasks: Tasks,
    pauses: Pauses,
    steering: Steering,
    invoker: Invoker | None = None,
    artifacts: Artifacts | None = None,
    oauth: OAuth | None = None,
    drafts: Drafts | None = None,
    topology: object = None,
) -> Starlette:
    limit = config.http.max_body_bytes
    routes = _Core(limit, audit, events, sessions, tasks, pauses, steering).routes()
    routes += _tools(invoker) if invoker else []
    routes += _artifacts(artifacts) if artifacts else []
    routes += _oauth(oauth) if oauth else []
    routes += _drafts(drafts, limit) if drafts else []
    routes += [] if topology is None else _topology(topology)
    return Starlette(
        routes=routes,
        middleware=[Middleware(Errors, audit)],
        exception_handlers={HTTPException: refuse_route},
    )


topology = Layer("topology", _own_graph)
# After the run loop, so that requests stop before it drains.
api = Layer("api", _open, optional=["run_loop"])
