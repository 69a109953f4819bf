"""In a process of its own, since a tracer provider can be set only once."""

import json
import subprocess
import sys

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
