"""The assembly. Each layer's own module says what it needs."""

from devstack import Assembly, Layer, http_server, jwt_auth
from devstack.agent._api.routes import api, topology
from devstack.agent._base.identity import default_identity
from devstack.agent._base.settings import AgentConfig
from devstack.agent._llm.layer import llm
from devstack.agent._planning.layer import planner
from devstack.agent._planning.run_loop import run_loop
from devstack.agent._planning.skills import skills
from devstack.agent._records.audit import audit
from devstack.agent._records.drafts import drafts, drafts_root
from devstack.agent._records.events import Events, events
from devstack.agent._records.memory import memory
from devstack.agent._records.stores.layers import artifacts, state
from devstack.agent._records.telemetry import span_exporter, telemetry
from devstack.agent._tasks.approvals import approvals
from devstack.agent._tasks.pauses import pauses
from devstack.agent._tasks.sessions import sessions
from devstack.agent._tasks.steering import scope_checker, steering
from devstack.agent._tasks.tasks import tasks
from devstack.agent._tools.catalog import catalog, extra_tools, stand_ins, tools
from devstack.agent._tools.invoker import invoker
from devstack.agent._tools.mcp.layer import mcp_layer
from devstack.agent._tools.oauth.gate import CALLBACK_PATH, oauth, oauth_providers

# The callback checks its caller for itself, as a provider may allow anonymous ones.
_http = http_server(
    mount={"/v1": api}, public=[CALLBACK_PATH], identity=lambda identity=None: identity
)
_auth = jwt_auth()

runtime = Assembly(config=AgentConfig)

for _layer in (
    *(audit, state, artifacts, events, span_exporter, telemetry, sessions, tasks, pauses),
    *(memory, skills, llm, planner),
    *(tools, extra_tools, stand_ins, catalog),
    *(approvals, oauth_providers, oauth, mcp_layer, invoker),
    *(scope_checker, steering, run_loop),
    *(drafts_root, drafts, topology, api, _auth, default_identity, _http),
):
    runtime.add(_layer)


class layers:  # noqa: N801
    """Typed handles on the runtime's layers, as in ``stack[layers.events].wait(...)``.

    Each stands wherever a layer's name does, so also in ``skip`` and ``override``.
    """

    events: Layer[Events] = events
    run_loop = run_loop
    state = state
    artifacts = artifacts
    memory = memory
    skills = skills
    llm = llm
    telemetry = telemetry
    span_exporter = span_exporter
    tools = tools
    extra_tools = extra_tools
    stand_ins = stand_ins
    auth = _auth
    identity = default_identity
    http = _http
    # These are for `skip` and `override`. Their values have no public interface.
    planner = planner
    scope_checker: Layer[object] = scope_checker
    oauth_providers: Layer[object] = oauth_providers
    topology: Layer[object] = topology
    steering: Layer[object] = steering
    catalog: Layer[object] = catalog
    mcp: Layer[object] = mcp_layer
    approvals: Layer[object] = approvals
    oauth: Layer[object] = oauth
