"""The assembly. Each layer's own module says what it needs."""

from devstack import Assembly, http_server, jwt_auth
from devstack.agent._access import scope_checker
from devstack.agent._api.routes import api
from devstack.agent._approvals import approvals
from devstack.agent._audit import audit
from devstack.agent._catalog import catalog, tools
from devstack.agent._drafts import drafts, drafts_root
from devstack.agent._events import events
from devstack.agent._invoker import invoker
from devstack.agent._llm.layer import llm
from devstack.agent._mcp import mcp_layer
from devstack.agent._memory import memory
from devstack.agent._oauth import CALLBACK_PATH, oauth, oauth_providers
from devstack.agent._pauses import pauses
from devstack.agent._planner import planner
from devstack.agent._run_loop import run_loop
from devstack.agent._sessions import sessions
from devstack.agent._settings import AgentConfig
from devstack.agent._skills import skills
from devstack.agent._steering import steering
from devstack.agent._stores.layers import artifacts, state
from devstack.agent._tasks import tasks
from devstack.agent._telemetry import span_exporter, telemetry
from devstack.agent._topology import topology

runtime = Assembly(config=AgentConfig)

for _layer in (
    *(audit, state, artifacts, events, span_exporter, telemetry, sessions, tasks, pauses),
    *(memory, skills, llm, planner),
    *(tools, catalog, mcp_layer, approvals, oauth_providers, oauth, invoker),
    *(scope_checker, steering, run_loop),
    *(drafts_root, drafts, topology, api, jwt_auth()),
    # The callback checks its caller for itself, as a provider may allow anonymous ones.
    http_server(mount={"/v1": api}, public=[CALLBACK_PATH]),
):
    runtime.add(_layer)
