"""`perdure agent serve`: one process that holds a store and serves it over HTTP."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from perdure.actors.agents.agent import MAILBOX_KIND
from perdure.actors.agents.lifecycle import GetAgent
from perdure.actors.agents.spawning import Spawn
from perdure.actors.core.records import Profile
from perdure.actors.registry.served_agent import GetServedAgent, SetServedAgent
from perdure.actors.registry.skills import DEFAULT_SKILLS
from perdure.actors.registry.tokens import ListTokens
from perdure.api.naming import exists, find_agent
from perdure.api.turns.workers import declare
from perdure.compat.agent_hub.problems import PROJECTS, problem
from perdure.compat.agent_hub.routes import page_routes
from perdure.compat.dal.routes import DalRoutes
from perdure.console.app import Console
from perdure.http.app import build_server
from perdure.http.connections import raise_descriptor_limit
from perdure.http.guard import ADMIN_TOKEN_VARIABLE, Policy, is_loopback
from perdure.http.metrics import metrics_route
from perdure.links.link import Link, OpenLink, Running
from perdure.persist.errors import Invalid
from perdure.persist.values.records import Encoded
from perdure.server.a2a_routes import a2a_routes
from perdure.server.behavior_plan import BehaviorPlan
from perdure.server.mcp_route import mcp_route
from perdure.settings import Settings

logger = logging.getLogger("perdure")

DEFAULT_NAME = "serve_agent"
_ADMIN_TOKEN_CHARS_MIN = 16
# Within the 30 s that Kubernetes allows.
_GRACE_S = 25
# A browser cannot open the address that stands for all.
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


async def serve(
    name: str | None,
    settings: Settings,
    announce: Callable[[str], object],
    *,
    start_engine: Callable[..., AbstractAsyncContextManager[Running]],
    open_link: OpenLink,
) -> None:
    """Serve under asyncio until SIGTERM or SIGINT, then finish the open turns and requests."""
    settings = replace(settings, on_damage="raise" if settings.strict else "set_aside")
    if Path("agent.dal").exists() and not (settings.behavior or settings.prompt_only):
        logger.warning("agent.dal is not run, since perdure leaves out the DAL language")
    plan = BehaviorPlan(settings)
    raise_descriptor_limit()
    # Bound first: if dal still has the port, its store must not be migrated under it.
    with _bind(settings) as listener:
        async with start_engine(settings, degrade=not settings.strict) as running:
            engine, link = running.engine, running.link
            host, port = listener.getsockname()[:2]
            policy = await _policy(running, on_loopback=is_loopback(host))
            agent = await _served_agent(link, name, plan)
            place = engine.opened.location
            degraded, stopping = engine.opened.degraded is not None, asyncio.Event()
            async with (
                plan.run(running, agent) as (waits, workers),
                mcp_route(running, stopping, open_link) as mcp,
            ):
                dal = DalRoutes(link, agent.name, waits, stopping, degraded=degraded)
                store = place if engine.durable else f"port {port}"
                console = Console(running, policy, store, stopping)
                routes = [*dal.routes(), metrics_route(link), mcp, *console.routes()]
                routes += page_routes(link, durable=engine.durable)
                routes += a2a_routes(running, plan.behaviors_for(agent.kind), agent.kind, stopping)
                grace_s = _GRACE_S if settings.shutdown_grace is None else settings.shutdown_grace
                drain, formats = partial(workers.drain, link, grace_s), {PROJECTS: problem}
                server = build_server(engine, link, policy, stopping, routes, formats, drain)
                # uvicorn raises the signal again after its shutdown, before the store is closed.
                for number in (signal.SIGTERM, signal.SIGINT):
                    signal.signal(number, lambda *_: setattr(server, "should_exit", True))
                kept = f"state in {place}" if engine.durable else "state is NOT being saved"
                reachable = _url(_LOOPBACK_FOR.get(host, host), port)
                # In one write, since a reader may close the pipe after the first line.
                announce(
                    f"Serving {agent.name} on {_url(host, port)} ({kept})\n"
                    f"Console: {reachable}{console.sign_in_path}{_access_note(policy)}"
                )
                await server.serve([listener])


def _access_note(policy: Policy) -> str:
    if not (policy.on_loopback and policy.expects_proxy):
        return ""
    if policy.trust_loopback:
        return (
            "\ntrust_loopback is on: the proxy must send X-Forwarded-For or pass on the Host, "
            "or anyone is a member with no token"
        )
    return (
        "\nEvery request needs a token, even from this machine, since allowed_hosts names another "
        "host: run `perdure token create NAME`, or see the setting trust_loopback"
    )


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _bind(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise Invalid(
            f"cannot listen on {settings.host} port {settings.port}: {error.strerror}; "
            "is another server running? See --host and --port"
        ) from None
    # Connections inherit it. Without it, each reply's body waits for the ACK of its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _policy(running: Running, *, on_loopback: bool) -> Policy:
    settings, opened = running.engine.settings, running.engine.opened
    admin_token = os.environ.get(ADMIN_TOKEN_VARIABLE, "").strip()
    if 0 < len(admin_token) < _ADMIN_TOKEN_CHARS_MIN:
        raise Invalid(
            f"{ADMIN_TOKEN_VARIABLE} must have {_ADMIN_TOKEN_CHARS_MIN} characters or more"
        )
    tokens = await running.link.call(ListTokens())
    if not (on_loopback or admin_token or tokens):
        problem = (
            f"serving on {settings.host} needs a token, and there is none: run "
            f"`perdure token create NAME`, or set {ADMIN_TOKEN_VARIABLE}"
        )
        if not (opened.set_aside or opened.degraded):
            raise Invalid(problem)
        logger.warning("%s", problem)
    return Policy(
        on_loopback=on_loopback,
        allowed_hosts=settings.allowed_hosts,
        allowed_origins=settings.allowed_origins,
        admin_token=admin_token,
        trust_loopback=settings.trust_loopback,
    )


async def _served_agent(link: Link, name: str | None, plan: BehaviorPlan) -> Profile[Encoded]:
    chosen = served = await link.call(GetServedAgent())
    if name is not None or chosen is None:
        chosen = await find_agent(link, name or DEFAULT_NAME, served)
    known = await link.call(GetAgent(chosen)) if await exists(link, chosen) else None
    kind = plan.kind_for(chosen) if known is None or known.kind == MAILBOX_KIND else known.kind
    await declare(link, plan.behaviors_for(kind))
    profile = await link.call(Spawn(chosen, kind, DEFAULT_SKILLS, "Agent serve"))
    if chosen != served:
        await link.call(SetServedAgent(chosen))
    return profile
