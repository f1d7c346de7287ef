"""Spans and metrics of the model's requests, and the trace that joins them."""

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, get_current_span

from devstack.agent import Reply, ScriptedLLM, run_query

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def spans():
    return InMemorySpanExporter()


@pytest.fixture
def model():
    with ScriptedLLM() as model:
        yield model


@pytest.fixture
def config(model):
    parameters = {"temperature": 0.5}
    return {"llm": {"base_url": model.url, "model": "m", "backoff": 0, "parameters": parameters}}


def current_span() -> int:
    return get_current_span().get_span_context().span_id


def test_each_request_is_a_span_with_its_usage(boot, config, model, spans):
    model.add(Reply.call("current_span", usage=(30, 4)), Reply.text("", usage=(40, 1)))
    model.add(Reply.text("The secret word.", usage=(40, 5)))
    stack = boot(config, tools=[current_span], span_exporter=spans)
    outcome = run_query(stack, "go")
    first, call, retried, task = spans.get_finished_spans()
    assert (first.name, first.kind) == ("chat m", SpanKind.CLIENT)
    assert first.parent == call.parent == retried.parent == task.context
    assert {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.model": "m",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 80,
        "gen_ai.usage.output_tokens": 6,
        "gen_ai.conversation.id": "dev",
        "server.address": "127.0.0.1",
    }.items() <= retried.attributes.items()
    assert "secret word" not in retried.to_json()
    assert (
        call.attributes["gen_ai.tool.call.id"] == model.requests[1]["messages"][-1]["tool_call_id"]
    )
    assert outcome.observations[0].result == call.context.span_id

    used = [e.payload["usage"]["total_tokens"] for e in outcome.events if e.name == "llm.completed"]
    assert used == [34, 86]
    (resource,) = stack["telemetry"].metrics().resource_metrics
    points = {metric.name: metric.data.data_points for metric in resource.scope_metrics[0].metrics}
    tokens = {p.attributes["gen_ai.token.type"]: p.sum for p in points["gen_ai.client.token.usage"]}
    assert tokens == {"input": 110, "output": 10}
    assert points["gen_ai.client.operation.duration"][0].count == 2


def test_a_reply_that_is_thrown_away_is_counted_and_a_failure_is_marked(boot, config, model, spans):
    model.add(Reply.text("The f", finish_reason="content_filter", usage=(7, 2)), Reply.error(401))
    stack = boot(config, span_exporter=spans)
    assert [run_query(stack, "go").code for _ in range(2)] == ["llm_refused", "llm_unauthorized"]
    filtered, _, refused, _ = spans.get_finished_spans()
    assert filtered.attributes["gen_ai.usage.input_tokens"] == 7
    assert (refused.attributes["error.type"], refused.status.is_ok) == ("llm_unauthorized", False)


def test_a_cancelled_request_ends_its_span(boot, config, model, spans, start, control):
    model.add(Reply.hang())
    stack = boot(config, span_exporter=spans)
    task_id = start(stack.client())
    stack["events"].wait("llm.requested")
    control(stack.client(), "cancel", task_id=task_id)
    assert stack["events"].wait("llm.failed").payload["code"] == "cancelled"
    assert {span.name for span in spans.get_finished_spans()} == {"chat m", "invoke_agent"}


@pytest.mark.parametrize("skip", [[], ["telemetry"]])
def test_the_callers_trace_goes_on_to_the_model(boot, config, model, spans, start, skip):
    model.add("Hello.")
    stack = boot(config, skip=skip, span_exporter=spans)
    start(stack.client(headers={"traceparent": f"00-{TRACE}-{CALLER}-01", "baggage": "user=x"}))
    stack["events"].wait("task.completed")
    headers, sender = model.requests[0].headers, CALLER
    if not skip:
        request, task = spans.get_finished_spans()
        sender = f"{request.context.span_id:016x}"
        assert task.parent.span_id == int(CALLER, 16)
    assert (headers["traceparent"], "baggage" in headers) == (f"00-{TRACE}-{sender}-01", False)


def test_a_restored_task_stays_in_its_trace(boot, gated, spans, start, tmp_path):
    config = {"state": {"path": tmp_path / "state.db"}}
    first = boot(config, **gated, span_exporter=spans)
    start(first.client())
    first["events"].wait("task.paused")
    first.close()
    boot(config, **gated, span_exporter=spans).close()
    before, after = spans.get_finished_spans()
    assert before.attributes["agent.outcome"] == "suspended"
    assert (after.context.trace_id, after.parent.span_id) == before.context[:2]
