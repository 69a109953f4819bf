"""`/metrics`, for Prometheus."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from perdure.actors.census import take_census
from perdure.actors.core.meters import Histogram, TurnOutcome
from perdure.actors.core.operation import Operation, step
from perdure.engine import Engine
from perdure.http.guard import require
from perdure.links.link import Link

# A series for each of 100,000 agents would swamp the scraper.
_DEEPEST = 50


@dataclass(eq=False)
class _Scrape:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _labelled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family


def _histogram(name: str, text: str, histogram: Histogram) -> Metric:
    bounds = [*map(str, histogram.bounds), "+Inf"]
    buckets = list(zip(bounds, accumulate(histogram.counts), strict=True))
    return HistogramMetricFamily(name, text, buckets=buckets, sum_value=histogram.total)


def _of_process(engine: Engine) -> Iterator[Metric]:
    meters, node = engine.meters, engine.node
    yield _labelled(
        CounterMetricFamily("perdure_turns", "Turns, by how they ended", labels=["outcome"]),
        {outcome: meters.turns[outcome] for outcome in get_args(TurnOutcome)},
    )
    overflows = meters.overflows
    yield _labelled(
        CounterMetricFamily("perdure_overflows", "Items that met a full queue", labels=["action"]),
        {
            "evicted": overflows["evict"],
            "dropped": overflows["drop"],
            "rejected": overflows["reject"] + overflows["bury"],
        },
    )
    yield CounterMetricFamily("perdure_failed_commits", "Failed commits", meters.failed_commits)
    yield _histogram("perdure_batch_rows", "Rows in a commit", meters.batch_rows)
    yield _histogram("perdure_sync_seconds", "Time to write and sync", meters.sync_seconds)
    open_turns = len(node.leases.by_agent) if node else 0
    yield GaugeMetricFamily("perdure_open_turns", "Turns that hold a lease", open_turns)
    yield GaugeMetricFamily("perdure_durable", "Whether changes are saved", engine.durable)


@step("metrics")
class _Measure(Operation[bytes]):
    async def perform(self, engine: Engine) -> bytes:
        census, depths = await take_census(engine.backend, engine.processes)
        deepest = GaugeMetricFamily(
            "perdure_queue_depth", f"The {_DEEPEST} deepest of each type", labels=["type", "name"]
        )
        for kind, by_name in (("messages", depths.messages), ("tasks", depths.tasks)):
            for name, depth in by_name.most_common(_DEEPEST):
                deepest.add_metric([kind, name], depth)
        waiting = _labelled(
            GaugeMetricFamily("perdure_waiting", "Items in all queues", labels=["type"]),
            {"messages": census.messages_waiting, "tasks": census.tasks_waiting},
        )
        agents = GaugeMetricFamily("perdure_agents", "Agents", census.agents)
        dead = GaugeMetricFamily("perdure_dead_letters", "Dead letters", census.dead_letters)
        registry = CollectorRegistry()
        registry.register(_Scrape([agents, waiting, deepest, dead, *_of_process(engine)]))
        return generate_latest(registry)


def metrics_route(link: Link) -> Route:
    async def metrics(request: Request) -> Response:
        require(request, "read-only")
        return Response(await link.call(_Measure()), media_type=CONTENT_TYPE_LATEST)

    return Route("/metrics", metrics)
