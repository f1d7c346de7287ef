"""Logs, spans and metrics. All are made from events, so all have been redacted.

Spans follow OpenTelemetry's conventions for generative AI: ``invoke_agent`` for a task, and under
it ``execute_tool NAME`` for each attempt of a tool.
"""

import contextlib
import json
import logging
from collections.abc import Iterator
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import (
    InMemoryMetricReader,
    MetricReader,
    MetricsData,
    PeriodicExportingMetricReader,
)
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExporter
from opentelemetry.trace import Span, StatusCode, set_span_in_context, use_span

from devstack import Layer, Stack
from devstack.agent._base.identity import owner_of
from devstack.agent._base.loading import make
from devstack.agent._base.settings import AgentConfig
from devstack.agent._records.event_log import ENDINGS, FOR_THE_OWNER, Event, as_json
from devstack.agent._records.events import EventBus

log = logging.getLogger("devstack.agent.events")


class Telemetry:
    """The stack's own ``tracer_provider`` and ``meter_provider``, for other code to join in."""

    def __init__(self, service: str, readers: list[MetricReader]) -> None:
        resource = Resource({"service.name": service})
        self._reader = InMemoryMetricReader()
        self._open_spans: dict[str, Span] = {}
        self.tracer_provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self.meter_provider = MeterProvider(
            [self._reader, *readers], resource, shutdown_on_exit=False
        )

    def metrics(self) -> MetricsData | None:
        """Return the metrics so far, or None before the first event."""
        return self._reader.get_metrics_data()


def inside_span(telemetry: Telemetry | None, key: str) -> contextlib.AbstractContextManager[object]:
    """Make the span of a task, a call or a request the current one, if it has one."""
    span = None if telemetry is None else telemetry._open_spans.get(key)  # noqa: SLF001
    if span is None:
        return contextlib.nullcontext()
    return use_span(span, record_exception=False, set_status_on_exception=False)


class _Recorder:
    def __init__(self, telemetry: Telemetry) -> None:
        self._open_spans = telemetry._open_spans  # noqa: SLF001
        self._tracer = telemetry.tracer_provider.get_tracer("devstack.agent")
        meter = telemetry.meter_provider.get_meter("devstack.agent")
        self._count = meter.create_counter("agent.events", "{event}")
        self._task_seconds = meter.create_histogram("agent.task.duration", "s")
        self._tool_seconds = meter.create_histogram("agent.tool.duration", "s")
        self._tasks: dict[str | None, tuple[Span, Event]] = {}
        self._calls: dict[str | None, dict[str, tuple[Span, Event]]] = {}

    def record(self, event: Event) -> None:
        if log.isEnabledFor(logging.INFO):
            record = as_json(event)
            record["payload"] = _loggable(event)
            log.info("%s", json.dumps(record), extra={"event": record})
        self._count.add(1, {"event.name": event.name})
        if event.name == "task.started":
            self._tasks[event.task_id] = self._start(event, "invoke_agent", Context())
            self._calls[event.task_id] = {}
        if event.task_id in self._tasks:
            self._trace(event, self._tasks[event.task_id][0], self._calls[event.task_id])

    def _trace(self, event: Event, task: Span, calls: dict[str, tuple[Span, Event]]) -> None:
        call_id = event.payload.get("call_id", "")
        if event.name == "tool.invoked":
            parent = set_span_in_context(task, Context())
            span, _ = calls[call_id] = self._start(event, "execute_tool", parent)
            self._open_spans[call_id] = span
            span.update_name(f"execute_tool {event.payload['tool']}")
            span.set_attribute("gen_ai.tool.name", event.payload["tool"])
            span.set_attribute("gen_ai.tool.call.id", call_id)
        elif event.name in ("tool.completed", "tool.failed") and call_id in calls:
            self._end_call(*calls.pop(call_id), event)
        elif event.name in ENDINGS:
            for unfinished in self._calls.pop(event.task_id).values():
                self._end_call(*unfinished, event)
            seconds = _end(*self._tasks.pop(event.task_id), event)
            self._task_seconds.record(seconds, {"agent.outcome": _outcome(event)})
        else:
            task.add_event(event.name, {"payload": json.dumps(_loggable(event))}, _nanos(event))

    def _start(self, event: Event, operation: str, parent: Context) -> tuple[Span, Event]:
        tenant, user, session = owner_of(event.identity)
        attributes = {
            "gen_ai.operation.name": operation,
            "agent.tenant": tenant,
            "agent.task.id": event.task_id or "",
            "user.id": user,
            "session.id": session,
        }
        start = self._tracer.start_span
        return start(operation, parent, attributes=attributes, start_time=_nanos(event)), event

    def _end_call(self, span: Span, began: Event, ended: Event) -> None:
        del self._open_spans[began.payload["call_id"]]
        labels = {"gen_ai.tool.name": began.payload["tool"], "agent.outcome": _outcome(ended)}
        self._tool_seconds.record(_end(span, began, ended), labels)


def _end(span: Span, began: Event, ended: Event) -> float:
    span.set_attribute("agent.outcome", _outcome(ended))
    if _outcome(ended) == "failed":
        span.set_attribute("error.type", ended.payload["code"])
        span.set_status(StatusCode.ERROR, ended.payload["error"])
    span.end(_nanos(ended))
    return max(ended.time - began.time, 0)


def _outcome(event: Event) -> str:
    return event.name.partition(".")[2]


def _nanos(event: Event) -> int:
    return int(event.time * 1e9)


def _loggable(event: Event) -> dict[str, Any]:
    """Leave out what is meant for the task's owner alone."""
    return {key: value for key, value in event.payload.items() if key not in FOR_THE_OWNER}


def _configured_exporter(config: AgentConfig) -> SpanExporter:
    assert config.telemetry.span_exporter is not None
    exporter: SpanExporter = make(config.telemetry.span_exporter, "telemetry.span_exporter")
    return exporter


def _open(
    config: AgentConfig, stack: Stack, events: EventBus, span_exporter: SpanExporter | None = None
) -> Iterator[Telemetry]:
    readers: list[MetricReader] = []
    if target := config.telemetry.metric_exporter:
        readers.append(PeriodicExportingMetricReader(make(target, "telemetry.metric_exporter")))
    value = Telemetry(config.telemetry.service, readers)
    # An injected exporter has each span by the time its event is seen, and is left open.
    ours = stack.plan.steps["span_exporter"].action == "build"
    if span_exporter is not None:
        processor = BatchSpanProcessor if ours else SimpleSpanProcessor
        value.tracer_provider.add_span_processor(processor(span_exporter))
    with events.listening(_Recorder(value).record):
        yield value
    value.meter_provider.shutdown()
    if ours:
        value.tracer_provider.shutdown()


span_exporter = Layer("span_exporter", _configured_exporter, when="telemetry.span_exporter")
telemetry = Layer("telemetry", _open, close_timeout=40)
