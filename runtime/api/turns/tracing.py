"""OpenTelemetry spans that follow a message from turn to turn.

perdure never imports OpenTelemetry. If the host has, and has a span, what it sends carries that
span's W3C context in the store, and so keeps it through a restart. A `trace` is the `traceparent`,
and then, if there is a `tracestate`, a space and that.
"""

import re
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from perdure.actors.turns.claimed import Claimed

_API = "opentelemetry.trace"
_NO_SPAN = nullcontext()

# Later versions may add fields, which are dropped.
_PARENT = re.compile(
    r"(?!ff|00.{53}-)[0-9a-f]{2}(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?:-.*)?"
)
_MEMBER = re.compile(r"[a-z0-9][a-z0-9_*/@-]*=[ -<>-~]+")
# What the standard asks to be passed on.
_STATE_CHARS_MAX = 512
_MEMBERS_MAX = 32


def trace_from(headers: Mapping[str, str]) -> str | None:
    """What is malformed is ignored, as the standard asks."""
    given = headers.get("traceparent")
    if given is None or (parent := _PARENT.fullmatch(given.strip())) is None:
        return None
    members = map(str.strip, headers.get("tracestate", "").split(",")[:_MEMBERS_MAX])
    state = ""
    for member in filter(_MEMBER.fullmatch, members):
        if len(longer := f"{state},{member}".removeprefix(",")) <= _STATE_CHARS_MAX:
            state = longer
    return f"00{parent[1]} {state}".rstrip()


def _headers_of(trace: str | None) -> dict[str, str]:
    parent, _, state = (trace or "").partition(" ")
    return {"traceparent": parent} | ({"tracestate": state} if state else {})


def _api() -> Any:
    """Another thread may be half way through importing it."""
    module = sys.modules.get(_API)
    return module if hasattr(module, "get_tracer_provider") else None


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()


def current_trace() -> str | None:
    api = _api() if _API in sys.modules else None
    if api is None or not api.get_current_span().get_span_context().is_valid:
        return None
    carrier: dict[str, str] = {}
    _propagator().inject(carrier)
    return trace_from(carrier)


def span_of(claimed: Claimed) -> AbstractContextManager[object]:
    api = _api() if _API in sys.modules else None
    if api is None or isinstance(api.get_tracer_provider(), api.ProxyTracerProvider):
        return _NO_SPAN
    span: AbstractContextManager[object] = api.get_tracer("perdure").start_as_current_span(
        f"turn {claimed.kind}",
        # With no parent it starts a trace, and does not join that of whoever opened the runtime.
        context=_propagator().extract(_headers_of(claimed.trace)),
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
