"""The assembly. Each layer's own module says what it needs."""

from devstack import Assembly, http_server, jwt_auth
from devstack.agent._api.routes import api
from devstack.agent._api.topology import topology
from devstack.agent._base.settings import AgentConfig
from devstack.agent._llm.layer import llm
from devstack.agent._planning.layer import planner
from devstack.agent._planning.run_loop import run_loop
from devstack.agent._planning.skills import skills
from devstack.agent._records.audit import audit
from devstack.agent._records.drafts import drafts, drafts_root
from devstack.agent._records.events import events
from devstack.agent._records.memory import memory
from devstack.agent._records.stores.layers import artifacts, state
from devstack.agent._records.telemetry import span_exporter, telemetry
from devstack.agent._tasks.access import scope_checker
from devstack.agent._tasks.approvals import approvals
from devstack.agent._tasks.pauses import pauses
from devstack.agent._tasks.sessions import sessions
from devstack.agent._tasks.steering import steering
from devstack.agent._tasks.tasks import tasks
from devstack.agent._tools.catalog import catalog, tools
from devstack.agent._tools.invoker import invoker
from devstack.agent._tools.mcp import mcp_layer
from devstack.agent._tools.oauth import CALLBACK_PATH, oauth, oauth_providers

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
