"""Passing a trace on, as W3C Trace Context. Baggage stays behind, as it may be private."""

import contextlib
from collections.abc import Iterator, Mapping

from opentelemetry import context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_PROPAGATOR = TraceContextTextMapPropagator()


def trace_headers() -> dict[str, str]:
    """Return ``traceparent`` and ``tracestate`` for the current span, if there is one."""
    headers: dict[str, str] = {}
    _PROPAGATOR.inject(headers)
    return headers


@contextlib.contextmanager
def continuing(headers: Mapping[str, str]) -> Iterator[None]:
    """Make the span that these headers name the current one."""
    token = context.attach(_PROPAGATOR.extract(headers))
    try:
        yield
    finally:
        context.detach(token)
