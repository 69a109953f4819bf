"""A store's health, and what it holds."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

from perdure.actors.census import Census, Depths, take_census
from perdure.actors.core.operation import Operation, operation
from perdure.admin import warnings
from perdure.engine import Engine

if TYPE_CHECKING:
    from perdure.persist.postgres.backend import PostgresBackend


@dataclass(frozen=True, kw_only=True)
class NodeStatus:
    """One of the nodes that share a PostgreSQL database."""

    host: str
    pid: int
    release: str
    # Tells it from another node with the same host and pid.
    process: str
    shards: list[int]
    # A guest takes shards only while there are no other nodes.
    guest: bool
    behaviors: list[str]
    model_agent: str | None


@dataclass(frozen=True, kw_only=True)
class Status(Census):
    """`rejected`, `commits` and `failed_commits` count from the start of the process."""

    location: str
    backend: str
    # "ok", or else "degraded" or "recovering" for the reason given.
    health: str
    reason: str | None
    durable: bool
    # The process that holds the store, if one does.
    pid: int | None
    # The kinds whose behaviors it runs, and the agent for whom it has a model answer.
    behaviors: list[str]
    model_agent: str | None
    warnings: list[str]
    set_aside: list[str]
    rejected: int
    commits: int
    failed_commits: int
    # On PostgreSQL, oldest first. `behaviors` and `model_agent` then cover all of them.
    nodes: list[NodeStatus] = field(default_factory=list)
    # What a search ranks by in this process, and why not by meaning, if it does not.
    search: str = ""


def cluster_of(engine: Engine) -> "PostgresBackend | None":
    return cast("PostgresBackend", engine.backend) if engine.opened.url else None


async def list_nodes(engine: Engine) -> list[NodeStatus]:
    cluster = cluster_of(engine)
    return [
        NodeStatus(**{name: getattr(member, name) for name in NodeStatus.__annotations__})
        for member in (await cluster.roster() if cluster else ())
    ]


async def survey(engine: Engine) -> tuple[Status, Depths]:
    opened, meters = engine.opened, engine.meters
    outage = engine.outage if engine.serving and engine.node is None else None
    outage = outage or engine.shortage.reason
    nodes = await list_nodes(engine)
    processes = {engine.process, *(node.process for node in nodes)}
    census, depths = await take_census(engine.backend, processes)
    hosts: list[Engine | NodeStatus] = [engine, *nodes]
    behaviors = list(dict.fromkeys(kind for host in hosts for kind in host.behaviors))
    found = opened.warnings + engine.skill_warnings + warnings.of_failures(depths)
    found += engine.meaning.warnings
    if node := engine.node:
        # With nobody at work on the store, its program's behaviors are not known.
        hosted = behaviors if engine.serving or nodes else None
        found += await warnings.of_unattended_work(node, hosted)
        found += await warnings.of_backpressure(node)
    status = Status(
        **vars(census),
        location=engine.opened.location,
        backend=engine.backend.kind,
        health="recovering" if outage else "degraded" if opened.degraded else "ok",
        reason=outage or opened.degraded,
        durable=engine.durable,
        pid=os.getpid() if engine.serving else None,
        behaviors=behaviors,
        model_agent=next(filter(None, (host.model_agent for host in hosts)), None),
        warnings=found,
        set_aside=[str(path) for path in opened.set_aside],
        rejected=meters.overflows["reject"] + meters.overflows["bury"],
        commits=meters.commits,
        failed_commits=meters.failed_commits,
        nodes=nodes,
        search=engine.meaning.summary,
    )
    return status, depths


@operation("status", "read-only", tool=True)
class GetStatus(Operation[Status]):
    """Report the store's health and what it holds."""

    async def perform(self, engine: Engine) -> Status:
        return (await survey(engine))[0]
