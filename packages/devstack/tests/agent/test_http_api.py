import http.client
import json

import pytest

from devstack import ConfigError, Identity
from devstack.agent import Finish, Script, runtime

DEV = Identity("dev", "dev", "dev")


@pytest.fixture(scope="module")
def shared():
    config = {"http": {"max_body_bytes": 100_000}}
    with runtime.assemble(config, override={"planner": Script(Finish())}) as stack:
        yield stack


ROUTES = [
    "tasks",
    "tasks/x",
    "sessions",
    "tools",
    "topology",
    "events",
    "dev/drafts",
    "artifacts/x",
]


@pytest.mark.parametrize("route", ROUTES)
def test_every_read_needs_a_whole_identity(shared, refusal, route):
    assert refusal(shared.client(token=None).get(f"/v1/{route}")) == (401, "unauthorized")
    partial = shared.client(claims={"sid": None})
    assert refusal(partial.get(f"/v1/{route}")) == (403, "incomplete_identity")


def test_identity_and_scopes_come_only_from_the_token(shared, control, refusal):
    client = shared.client(tenant="a", headers={"X-Tenant": "b"})
    for forged in ({"tenant": "b"}, {"identity": {"tenant": "b"}}, {"scopes": ["agent:admin"]}):
        assert refusal(control(client, "start", query="go", **forged)) == (400, "bad_request")
    task_id = client.post("/v1/control/start?tenant=b", json={"query": "go"}).json()["task_id"]
    assert shared["tasks"].locate(task_id).tenant == "a"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", (400, "bad_request")),
        (b"[]", (400, "bad_request")),
        (b'{"query": " "}', (400, "bad_request")),
        (b'{"query": 5}', (400, "bad_request")),
        (b'{"query": "\\ud800"}', (400, "bad_request")),
        (b'{"query": "\xe9"}', (400, "bad_request")),
        pytest.param(b"[" * 90_000, (400, "bad_request"), id="deep"),
        pytest.param(b'{"query": "%s"}' % (b"x" * 65_537), (413, "too_large"), id="long"),
        pytest.param(b" " * 100_001, (413, "too_large"), id="large"),
        pytest.param(iter([b" " * 60_000] * 2), (413, "too_large"), id="chunked"),
        (b'\xef\xbb\xbf{"query": "go"}\r\n', (200, None)),
    ],
)
def test_a_body_is_checked(shared, refusal, body, expected):
    assert refusal(shared.client().post("/v1/control/start", content=body)) == expected


def test_a_form_from_a_page_is_refused(shared, refusal):
    headers = {"Origin": "https://elsewhere.example", "Content-Type": "text/plain"}
    reply = shared.client().post("/v1/control/start", content='{"query": "x"}', headers=headers)
    assert refusal(reply) == (415, "not_json")


def test_unknown_routes_and_methods_answer_in_json(shared, control, refusal):
    client = shared.client()
    assert refusal(control(client, "strat")) == (404, "unknown_method")
    assert refusal(client.get("/v1/nothing")) == (404, "not_found")
    assert refusal(client.get("/v1/control/start")) == (405, "method_not_allowed")


def test_the_topology_is_the_stacks_graph_or_an_injected_one(boot, shared):
    layers = {each["name"]: each for each in shared.client().get("/v1/topology").json()["layers"]}
    assert (layers["planner"]["action"], layers["llm"]["action"]) == ("override", "absent")
    assert "steering" in layers["run_loop"]["needs"]
    for injected in ({"nodes": 1}, lambda: {"nodes": 1}):
        assert boot(topology=injected).client().get("/v1/topology").json() == {"nodes": 1}


def absent(**options):
    steps = runtime.assemble({"mcp": {"m": {"command": ["x"]}}}, **options).plan.steps
    return {name for name, step in steps.items() if step.why}


def test_skips_follow_from_the_graph():
    assert absent() == {"llm", "memory", "skills", "span_exporter"}
    assert absent(skip=["steering"]) - absent() == {"steering", "api", "http", "run_loop"}
    gone = {"catalog", "approvals", "oauth", "mcp", "invoker", "run_loop"}
    assert absent(skip=["catalog"]) - absent() == gone


@pytest.mark.parametrize("skipped", ["run_loop", "catalog"])
def test_without_a_run_loop_a_task_stays_pending(boot, control, refusal, skipped):
    client = boot(skip=[skipped]).client()
    task = control(client, "start", query="go").json()
    assert client.get(f"/v1/tasks/{task['task_id']}").json()["status"] == "pending"
    assert refusal(control(client, "pause", task_id=task["task_id"])) == (409, "invalid_state")
    assert control(client, "cancel", task_id=task["task_id"]).json()["status"] == "cancelled"


def test_without_auth_requests_run_as_the_dev_identity(boot, start):
    stack = boot(skip=["auth"], planner=Script(Finish()))
    assert "authorization" not in stack.client().headers
    assert stack["events"].wait("task.completed", task_id=start(stack.client()))


def test_a_dict_config_is_checked_as_a_file_is():
    with pytest.raises(ConfigError, match=r"planer: unknown key\. Did you mean 'planner'"):
        runtime.assemble({"planer": {}})


def raw(stack, method, path):
    """Send a path just as it is written, which httpx2 would tidy."""
    connection = http.client.HTTPConnection("127.0.0.1", stack["http"].port)
    connection.request(method, path, b"x", {"Authorization": f"Bearer {stack['auth'].token}"})
    with connection.getresponse() as response:
        reply = response.status, json.load(response).get("error")
    connection.close()
    return reply


def test_drafts_are_kept_for_their_identity(boot, refusal):
    stack = boot()
    client, path = stack.client(), "/v1/dev/drafts/plans/é 1.html"
    assert [client.put(path, content=body).status_code for body in (b"a", b"<b>")] == [201, 200]
    assert client.get(path).content == b"<b>"
    assert client.get(path).headers["content-type"] == "application/octet-stream"
    assert client.get("/v1/dev/drafts").json() == {
        "drafts": [{"path": "plans/é 1.html", "size": 3}]
    }
    assert refusal(stack.client(tenant="other").get(path)) == (404, "not_found")
    assert refusal(client.put("/v1/dev/drafts/plans", content=b"")) == (409, "path_conflict")
    assert refusal(client.put(f"{path}/below", content=b"")) == (409, "path_conflict")
    assert [client.delete(path).status_code for _ in range(2)] == [204, 404]
    assert client.put("/v1/dev/drafts/plans", content=b"").status_code == 201
    stack.close()
    assert not stack["drafts_root"].exists()


@pytest.mark.parametrize(
    "path",
    [
        "..",
        "../x",
        "a/../../x",
        "%2e%2e%2fx",
        "/etc/x",
        "a//b",
        "a%00",
        "..%5cx",
        "a%09",
        "x" * 256,
    ],
)
@pytest.mark.parametrize("method", ["PUT", "GET", "DELETE"])
def test_no_path_escapes_the_drafts(shared, method, path):
    assert raw(shared, method, f"/v1/dev/drafts/{path}") == (400, "bad_path")
    assert list(shared["drafts_root"].iterdir()) == []


def test_no_link_leads_out_of_a_callers_root_which_is_never_deleted(boot, tmp_path, refusal):
    (tmp_path / "private").write_text("secret")
    stack = boot({"drafts": {"root": tmp_path / "root", "max_files": 1}})
    client = stack.client()
    client.put("/v1/dev/drafts/kept", content=b"yes").raise_for_status()
    folder = stack["drafts"].folder(DEV)
    (folder / "out").symlink_to(tmp_path)
    for method in ("GET", "PUT", "DELETE"):
        assert refusal(client.request(method, "/v1/dev/drafts/out/private")) == (400, "bad_path")
    assert refusal(client.put("/v1/dev/drafts/more", content=b"")) == (413, "too_large")
    stack.close()
    assert ((folder / "kept").read_text(), (tmp_path / "private").read_text()) == ("yes", "secret")
