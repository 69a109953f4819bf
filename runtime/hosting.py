"""`perdure agent serve`: one process that holds a store and serves it over HTTP."""

import logging
import os
import signal
import socket
from collections.abc import Callable
from dataclasses import replace

from perdure.actors.hosting import GetServedAgent, SetServedAgent
from perdure.actors.lifecycle import GetAgent, ListAgents, Spawn
from perdure.actors.records import Profile
from perdure.actors.skills import DEFAULT_SKILLS
from perdure.actors.tokens import ListTokens
from perdure.engine import Running, start_engine
from perdure.http.dal import DalRoutes
from perdure.http.guard import ADMIN_TOKEN_VARIABLE, Policy, is_loopback
from perdure.http.server import build_app, build_server
from perdure.links import Link
from perdure.persist.errors import Invalid, NotFound
from perdure.persist.records import Encoded
from perdure.settings import Settings

logger = logging.getLogger("perdure")

DEFAULT_NAME = "serve_agent"
_ADMIN_TOKEN_CHARS_MIN = 16


async def serve(name: str | None, settings: Settings, announce: Callable[[str], object]) -> None:
    """Serve under asyncio until SIGTERM or SIGINT, then finish the requests in flight."""
    if not settings.strict:
        settings = replace(settings, on_damage="set_aside")
    async with start_engine(settings, degrade=not settings.strict) as running:
        with _bind(settings) as listener:
            engine, link = running.engine, running.link
            host, port = listener.getsockname()[:2]
            policy = await _policy(running, on_loopback=is_loopback(host))
            agent = await _served_agent(link, name)
            dal = DalRoutes(link, agent.name, degraded=engine.opened.degraded is not None)
            server = build_server(build_app(engine, link, policy, [*dal.routes()]))
            # uvicorn raises the signal again after its shutdown, before the store is closed.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: setattr(server, "should_exit", True))
            url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            kept = (
                f"state in {engine.opened.path}" if engine.durable else "state is NOT being saved"
            )
            announce(f"Serving {agent.name} on {url} ({kept})")
            await server.serve([listener])


def _bind(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise Invalid(
            f"cannot listen on {settings.host} port {settings.port}: {error.strerror}; "
            "see --host and --port"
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
    )


async def _served_agent(link: Link, name: str | None) -> Profile[Encoded]:
    served = await link.call(GetServedAgent())
    chosen = (
        served
        if name is None and served is not None
        else await _find(link, name or DEFAULT_NAME, served)
    )
    profile = await _get_or_create(link, chosen)
    if chosen != served:
        await link.call(SetServedAgent(chosen))
    return profile


async def _find(link: Link, name: str, served: str | None) -> str:
    """An agent from dal is named by its id, while its users know it by its label."""
    if await _exists(link, name):
        return name
    labelled = [agent for agent in await link.call(ListAgents()) if agent.label == name]
    best = max(labelled, key=lambda a: (a.name == served, a.created_at), default=None)
    return best.name if best else name


async def _exists(link: Link, name: str) -> bool:
    try:
        await link.call(GetAgent(name))
    except NotFound:
        return False
    return True


async def _get_or_create(link: Link, name: str) -> Profile[Encoded]:
    kind = None if await _exists(link, name) else "worker"
    return await link.call(Spawn(name, kind, DEFAULT_SKILLS, "Agent serve"))
