"""In a process of its own, since a tracer provider can be set only once."""

import json
import subprocess
import sys

import pytest

from perdure.api.turns.tracing import trace_from
from tests.runtime.server.support import eventually

PROGRAM = """
import json, sys, trio, perdure
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

provider, spans = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(spans))
trace.set_tracer_provider(provider)

async def first(turn):
    if turn.in_reply_to is None:
        turn.assign("second", None)

async def second(turn):
    assert turn.attempt == 2

async def main():
    async with perdure.open_runtime("state.json") as rt:
        await rt.spawn("first", kind="first"), await rt.spawn("second", kind="second")
        for name in ("request", "repeat"):
            with trace.get_tracer("app").start_as_current_span(name):
                await rt.send("first", None, idempotency_key="k")
    behaviors = {"first": first, "second": second}
    async with perdure.open_runtime("state.json", behaviors=behaviors, retry_delay=0.01) as rt:
        await rt.idle()

trio.run(main)
done = spans.get_finished_spans()
names = {span.context.span_id: span.name for span in done}
print(json.dumps([[s.name, s.parent and names[s.parent.span_id], s.status.is_ok] for s in done]))
"""


def test_spans_follow_a_message_through_a_restart_and_from_turn_to_turn():
    assert json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM])) == [
        ["request", None, True],
        ["repeat", None, True],
        ["turn first", "request", True],
        ["turn second", "turn first", False],
        ["turn second", "turn first", True],
        ["turn first", "turn first", True],
    ]


PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

TRACED = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

trace.set_tracer_provider(TracerProvider())

async def behavior(turn):
    turn.send("outbox", None)
"""


@pytest.mark.parametrize(
    ("parent", "state", "trace"),
    [
        (PARENT, "", PARENT),
        (PARENT, "a=1 2, ,Bad=é,b@c=3", f"{PARENT} a=1 2,b@c=3"),
        (PARENT, f"a={'x' * 600},b=1", f"{PARENT} b=1"),
        (f"01{PARENT[2:]}-more", "", PARENT),
        (f"{PARENT}-more", "a=1", None),
        (f"ff{PARENT[2:]}", "", None),
        (f"00-{'0' * 32}{PARENT[35:]}", "", None),
        (PARENT.upper(), "", None),
    ],
)
def test_only_sound_headers_make_a_trace(parent, state, trace):
    assert trace_from({"traceparent": parent, "tracestate": state}) == trace


def test_a_requests_trace_and_its_state_pass_through_a_turn(serve, tmp_path):
    (tmp_path / "traced.py").write_text(TRACED)
    server = serve("a", "--behavior", "traced.py")
    server.api("spawn", agent="outbox", kind="manual")
    headers = [("traceparent", PARENT), ("tracestate", "a=1"), ("tracestate", "b=2")]
    for path, body, state in [
        ("/message", {"sender_id": "me", "content": "hi"}, "a=1,b=2"),
        ("/task", {"description": "hi"}, "a=1,b=2"),
        ("/api/v1/send", {"to": "a", "body": 1}, "a=1,b=2"),
        ("/api/v1/assign", {"to": "a", "body": 1, "trace": PARENT}, ""),
    ]:
        server.http.post(path, json=body, headers=headers).raise_for_status()
        [sent] = eventually(lambda: server.api("take_messages", agent="outbox"))
        parent, _, passed_on = sent["trace"].partition(" ")
        assert (parent[:35], passed_on) == (PARENT[:35], state)
        assert parent != PARENT
