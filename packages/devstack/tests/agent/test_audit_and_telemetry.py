import json
import logging
from urllib.parse import quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import metrics, trace
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from devstack.agent import CallTool, Finish, Script, fail_next, run_query, runtime

SECRET = "Zq81" + "x7Lm" * 6


@pytest.fixture(scope="module")
def redact():
    config = {"audit": {"keys": ["card_number"], "patterns": [r"\b\d{3}-\d{2}-\d{4}\b"]}}
    with runtime.assemble(config, only=["audit"]) as stack:
        return stack["audit"].redact


@pytest.mark.parametrize(
    "value",
    [
        {"password": SECRET},
        {"a": [{"X-Api-Key": SECRET}]},
        {"clientSecret": {"nested": SECRET}},
        {"cardNumber": SECRET},
        {"token": SECRET, "echo": f"bad value {SECRET}!"},
        {f"sk-{SECRET}": 1},
        f"Authorization: Basic {SECRET}",
        f"curl -H 'X: Bearer {SECRET}'",
        f"key sk-{SECRET} and ghp_{SECRET}",
        f"eyJ{SECRET}.{SECRET}.{SECRET}",
        f"postgres://me:{SECRET}@db/x",
        f"https://h/?access_token={SECRET}&a=1",
        json.dumps({"password": f'two "words {SECRET}'}),
        json.dumps(json.dumps({"password": SECRET})),
        f"DB_PASSWORD = '{SECRET}'",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n",
    ],
)
def test_a_secret_is_redacted(redact, value):
    shown = json.dumps(redact(value))
    assert SECRET not in shown
    assert "[redacted]" in shown


def test_a_secret_of_the_config_is_redacted_as_a_key_too(boot):
    stack = boot({"llm": {"base_url": "http://127.0.0.1:1/v1", "model": "m", "api_key": SECRET}})
    assert stack["audit"].redact({SECRET: SECRET}) == {"[redacted]": "[redacted]"}


def test_a_configured_pattern_is_redacted(redact):
    assert redact("it is 078-05-1120, yes") == "it is [redacted], yes"


@pytest.mark.parametrize(
    "value",
    [{"max_tokens": 5, "tokenizer": "bpe"}, "reset my password", "task-force-alpha-and-bravo-too"],
)
def test_ordinary_data_is_left_alone(redact, value):
    assert redact(value) == value


@pytest.mark.parametrize("unit", ["eyJ", "a", "://", "://a:", 'token="', "token:", "sk-", "\\"])
def test_no_text_makes_redaction_slow(redact, unit):
    assert redact(unit * 40_000)  # Quadratic time would run into the test's timeout.


trees = st.recursive(
    st.none() | st.integers() | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(trees, st.text(max_size=8), st.text(max_size=8))
def test_a_keyed_secret_goes_wherever_it_is_echoed(redact, tree, before, after):
    shown = redact([tree, {"api_key": SECRET}, [tree, before + SECRET + after]])
    assert SECRET not in json.dumps(shown)


def test_no_secret_reaches_an_event_a_log_or_a_span(boot, caplog):
    def log_in(password: str):
        assert password == SECRET
        raise PermissionError(f"{password} is wrong")

    caplog.set_level(logging.DEBUG)
    spans = InMemorySpanExporter()
    script = Script(CallTool("log_in", {"password": SECRET}), Finish({"token": SECRET}))
    config = {"tools": {"log_in": {"approval": True}}}
    stack = boot(config, tools=[log_in], planner=script, span_exporter=spans)
    outcome = run_query(stack, f"use password={SECRET}", approve=True)
    traced = "".join(span.to_json() for span in spans.get_finished_spans())
    for text in (repr(outcome.events), caplog.text, traced):
        assert SECRET not in text
        assert "PermissionError: [redacted] is wrong" in text
    pause_token = stack["events"].wait("tool.approval_requested").payload["pause_token"]
    assert pause_token not in caplog.text + traced


def test_an_event_that_cannot_be_redacted_is_dropped_and_reported(boot, caplog, names):
    stack = boot(planner=Script(Finish(SECRET)))
    redact = stack["audit"].redact

    def choking(value):
        if SECRET in repr(value):
            raise ValueError(SECRET)
        return redact(value)

    stack["audit"].redact = choking
    assert run_query(stack, "go").result == SECRET
    assert stack["events"].wait("audit.redaction_failed").payload["event"] == "task.completed"
    assert "task.completed" not in names(stack)
    assert "dropped a task.completed event" in caplog.text
    assert SECRET not in caplog.text + repr(stack["events"].history())


def test_each_event_is_logged_as_json(boot, caplog):
    caplog.set_level(logging.INFO, "devstack.agent.events")
    stack = boot(planner=Script(Finish()))
    run_query(stack, "go")
    logged = [json.loads(record.message) for record in caplog.records]
    assert [line["name"] for line in logged] == [e.name for e in stack["events"].history()]
    assert logged == [record.event for record in caplog.records]


def test_a_task_is_a_span_with_a_child_for_each_attempt(boot, gated):
    spans = InMemorySpanExporter()
    stack = boot({"tools": {"deploy": {"retries": 1}}}, **gated, span_exporter=spans)
    fail_next(stack, "deploy")
    outcome = run_query(stack, "go", approve=True)
    failed, passed, task = spans.get_finished_spans()
    assert [s.name for s in (failed, task)] == ["execute_tool deploy", "invoke_agent"]
    assert [s.status.is_ok for s in (failed, passed, task)] == [False, True, True]
    assert failed.parent == passed.parent == task.context
    assert (task.parent, task.attributes["agent.task.id"]) == (None, outcome.task_id)
    assert "tool.approved" in [event.name for event in task.events]


def test_each_stack_has_providers_of_its_own(boot, gated):
    shared = InMemorySpanExporter()
    first, second = boot(**gated, span_exporter=shared), boot(**gated, span_exporter=shared)
    run_query(first, "go", approve=True)
    (resource,) = first["telemetry"].metrics().resource_metrics
    by_name = {metric.name: metric.data.data_points for metric in resource.scope_metrics[0].metrics}
    assert sum(point.value for point in by_name["agent.events"]) == len(first["events"].history())
    assert [by_name[f"agent.{kind}.duration"][0].count for kind in ("task", "tool")] == [1, 1]
    assert second["telemetry"].metrics() is None
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    assert metrics.get_meter_provider() is not first["telemetry"].meter_provider
    first.close()
    run_query(second, "go", approve=True)
    assert len(shared.get_finished_spans()) == 4


def test_configured_exporters_are_flushed_at_close(boot, gated, start, monkeypatch):
    from opentelemetry.sdk.metrics import export

    exported = []
    monkeypatch.setattr(
        export.ConsoleMetricExporter, "export", lambda _, d, **__: exported.append(d)
    )
    telemetry = {
        "span_exporter": f"{InMemorySpanExporter.__module__}:InMemorySpanExporter",
        "metric_exporter": "opentelemetry.sdk.metrics.export:ConsoleMetricExporter",
    }
    stack = boot({"telemetry": telemetry}, **gated)
    start(stack.client())
    stack["events"].wait("task.paused")
    stack.close()
    (span,) = stack["span_exporter"].get_finished_spans()
    assert (span.attributes["agent.outcome"], len(exported)) == ("cancelled", 1)


@pytest.mark.parametrize("spell", [repr, json.dumps, quote_plus])
@pytest.mark.parametrize("secret", ["Zq81 é\\x7Lm", 4111111111111111])
def test_an_echo_is_found_however_it_is_quoted(redact, spell, secret):
    shown = redact({"password": secret, "error": spell(str(secret))})
    assert shown["error"].strip("'\"") == "[redacted]"


def test_a_placeholder_key_does_not_garble_events():
    config = {"llm": {"base_url": "http://127.0.0.1:1/v1", "model": "m", "api_key": "test"}}
    with runtime.assemble(config, only=["audit", "llm"]) as stack:
        assert stack["audit"].redact("the latest test") == "the latest test"


def test_a_planners_error_does_not_repeat_the_secret_of_a_call(boot):
    async def planner(ctx):
        await ctx.call_tool("log_in", {"password": SECRET})
        raise RuntimeError(f"{SECRET} did not work")

    assert SECRET not in repr(run_query(boot(planner=planner), "go").events)
