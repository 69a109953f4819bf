"""OpenTelemetry spans that follow a message from turn to turn.

perdure never imports OpenTelemetry. If the host has, and has a span, what it sends carries that
span's W3C `traceparent` in the store, and so keeps it through a restart.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from perdure.actors.turns.claimed import Claimed

_NO_SPAN = nullcontext()


def _api() -> Any:
    """Another thread may be half way through importing it."""
    module = sys.modules.get("opentelemetry.trace")
    return module if hasattr(module, "get_tracer_provider") else None


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()


def current_trace() -> str | None:
    api = _api()
    if api is None or not api.get_current_span().get_span_context().is_valid:
        return None
    carrier: dict[str, str] = {}
    _propagator().inject(carrier)
    return carrier["traceparent"]


def span_of(claimed: Claimed) -> AbstractContextManager[object]:
    api = _api()
    if api is None or isinstance(api.get_tracer_provider(), api.ProxyTracerProvider):
        return _NO_SPAN
    span: AbstractContextManager[object] = api.get_tracer("perdure").start_as_current_span(
        f"turn {claimed.kind}",
        # With no parent it starts a trace, and does not join that of whoever opened the runtime.
        context=_propagator().extract({"traceparent": claimed.trace or ""}),
        kind=api.SpanKind.CONSUMER,
        attributes={
            "messaging.system": "perdure",
            "messaging.destination.name": claimed.agent,
            "messaging.message.id": claimed.id,
            "perdure.source": claimed.source,
            "perdure.attempt": claimed.attempt,
        },
    )
    return span
