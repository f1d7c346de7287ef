"""Making spans and metrics of events, by OpenTelemetry's conventions for generative AI (1.41).

A task is the span ``invoke_agent``. Under it are ``chat MODEL`` for each request to the model, and
``execute_tool NAME`` for each attempt of a tool. An event is recorded by the code that publishes
it, so the span that is current there becomes the parent.
"""

import json
from dataclasses import dataclass
from typing import Any

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import (
    Span,
    SpanKind,
    StatusCode,
    TracerProvider,
    get_current_span,
    set_span_in_context,
)

from devstack.agent._base.identity import owner_of
from devstack.agent._records.event_log import ENDINGS, Event, loggable

_USAGE = {
    "prompt_tokens": "gen_ai.usage.input_tokens",
    "completion_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
}
_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECOND_BUCKETS = [0.01 * 2**power for power in range(14)]


@dataclass(frozen=True)
class _Open:
    span: Span
    began: Event


class Recorder:
    def __init__(self, agent: str, tracers: TracerProvider, meters: MeterProvider) -> None:
        self._agent = agent
        self._tracer = tracers.get_tracer("devstack.agent")
        meter = meters.get_meter("devstack.agent")
        self._count = meter.create_counter("agent.events", "{event}")
        self._task_seconds = meter.create_histogram("agent.task.duration", "s")
        self._tool_seconds = meter.create_histogram("agent.tool.duration", "s")
        self._chat_seconds = meter.create_histogram(
            "gen_ai.client.operation.duration",
            "s",
            explicit_bucket_boundaries_advisory=_SECOND_BUCKETS,
        )
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self._open: dict[str | None, _Open] = {}
        """By the id of a task, a call or a request."""

    def span_of(self, key: str | None) -> Span | None:
        return self._open[key].span if key in self._open else None

    def record(self, event: Event) -> None:
        self._count.add(1, {"event.name": event.name})
        name, payload = event.name, event.payload
        if name in ("task.started", "task.restored"):
            self._start(event.task_id, event, "invoke_agent", {"gen_ai.agent.name": self._agent})
        elif name == "tool.invoked":
            self._start_call(event)
        elif name == "llm.requested":
            self._start_request(event)
        elif name in ("tool.completed", "tool.failed") and payload["call_id"] in self._open:
            self._end_call(payload["call_id"], event)
        elif name in ("llm.completed", "llm.failed") and payload["request_id"] in self._open:
            self._end_request(event)
        elif (task := self.span_of(event.task_id)) is None:
            return
        elif name in (*ENDINGS, "task.suspended"):
            self._end_task(event)
        else:
            task.add_event(name, {"payload": json.dumps(loggable(event))}, _nanos(event))

    def _start_call(self, event: Event) -> None:
        call = event.payload
        attributes = {
            "gen_ai.tool.name": call["tool"],
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.get("model_call_id", call["call_id"]),
            "agent.call.id": call["call_id"],
        }
        self._start(call["call_id"], event, f"execute_tool {call['tool']}", attributes)

    def _start_request(self, event: Event) -> None:
        request = event.payload
        asked = {f"gen_ai.request.{name}": value for name, value in request["parameters"].items()}
        attributes = _labels_of_request(event) | asked
        name = f"chat {request['model']}"
        self._start(request["request_id"], event, name, attributes, SpanKind.CLIENT)

    def _start(
        self,
        key: str | None,
        event: Event,
        name: str,
        attributes: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> None:
        tenant, user, session = owner_of(event.identity)
        attributes |= {
            "gen_ai.operation.name": name.partition(" ")[0],
            "gen_ai.conversation.id": session,
            "agent.tenant": tenant,
            "agent.task.id": event.task_id or "",
            "user.id": user,
            "session.id": session,
        }
        parent, task = get_current_span(), self.span_of(event.task_id)
        if task and parent.get_span_context().trace_id != task.get_span_context().trace_id:
            parent = task  # The planner has lost its context, as on the way through a thread.
        context = set_span_in_context(parent)
        span = self._tracer.start_span(name, context, kind, attributes, start_time=_nanos(event))
        self._open[key] = _Open(span, event)

    def _end_task(self, event: Event) -> None:
        for key, other in list(self._open.items()):
            if other.began.task_id == event.task_id and other.began.name == "tool.invoked":
                self._end_call(key, event)
        self._task_seconds.record(self._end(event.task_id, event), _outcome(event))

    def _end_call(self, key: str | None, event: Event) -> None:
        labels = {"gen_ai.tool.name": self._open[key].began.payload["tool"], **_outcome(event)}
        self._tool_seconds.record(self._end(key, event), labels)

    def _end_request(self, event: Event) -> None:
        reply = event.payload
        request, usage = self._open[reply["request_id"]], reply["usage"] or {}
        labels = _labels_of_request(request.began)
        if model := reply.get("response_model"):
            labels["gen_ai.response.model"] = model
        request.span.set_attributes(labels | {_USAGE[k]: usage[k] for k in _USAGE if usage.get(k)})
        if response_id := reply.get("response_id"):
            request.span.set_attribute("gen_ai.response.id", response_id)
        if reason := reply.get("finish_reason"):
            request.span.set_attribute("gen_ai.response.finish_reasons", [reason])
        for kind, count in ("input", "prompt_tokens"), ("output", "completion_tokens"):
            if count in usage:
                self._tokens.record(usage[count], labels | {"gen_ai.token.type": kind})
        if "code" in reply:
            labels["error.type"] = reply["code"]
        self._chat_seconds.record(self._end(reply["request_id"], event), labels)

    def _end(self, key: str | None, event: Event) -> float:
        ending = self._open.pop(key)
        ending.span.set_attributes(_outcome(event))
        if event.name.endswith(".failed"):
            ending.span.set_attribute("error.type", event.payload["code"])
            ending.span.set_status(StatusCode.ERROR, event.payload["error"])
        ending.span.end(_nanos(event))
        return max(event.time - ending.began.time, 0)


def _labels_of_request(event: Event) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": event.payload["provider"],
        "gen_ai.request.model": event.payload["model"],
        "server.address": event.payload["host"],
        "server.port": event.payload["port"],
    }


def _outcome(event: Event) -> dict[str, str]:
    return {"agent.outcome": event.name.partition(".")[2]}


def _nanos(event: Event) -> int:
    return int(event.time * 1e9)
