"""`perdure agent chat`."""

import logging
import sys
from contextlib import suppress
from typing import Any

import click
import trio

from perdure.actors.agents.agent import DEFAULT_KIND
from perdure.actors.agents.lifecycle import GetAgent
from perdure.actors.agents.spawning import Spawn
from perdure.actors.agents.state import TERMINATED
from perdure.actors.agents.timers import ListTimers
from perdure.actors.core.records import AgentInfo
from perdure.actors.turns.claim import Claim
from perdure.admin.status import GetStatus
from perdure.api.naming import exists, find_agent
from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behavior
from perdure.api.turns.workers import run_behaviors
from perdure.cli.common import print_text, printable, reporting_errors, settings_from, store_options
from perdure.cli.store_link import is_missing, open_link
from perdure.links.link import Link
from perdure.opening.engine import start_engine
from perdure.persist.errors import Conflict, Error, TaskFailed
from perdure.persist.values.records import Encoded
from perdure.settings import MEMORY, Settings
from perdure.values import answer_text

_SENDER = "user"


@click.command()
@click.argument("name", default="assistant")
@store_options
@reporting_errors
def chat(name: str, **flags: Any) -> None:
    """Talk to the agent NAME until `exit` or `quit`.

    A model answers, unless a running server has a behavior for the agent.
    """
    logging.getLogger("perdure").addFilter(_in_one_line)
    with suppress(KeyboardInterrupt):
        trio.run(_open, name, settings_from(flags))


def _in_one_line(record: logging.LogRecord) -> bool:
    """A provider that is down is no reason for a traceback in the middle of a conversation."""
    if record.exc_info and isinstance(error := record.exc_info[1], Error):
        record.msg, record.args, record.exc_info = printable(str(error)), (), None
    return True


async def _open(name: str, settings: Settings) -> None:
    if settings.location == MEMORY:
        async with start_engine(settings) as running:
            await _staff(running.link, name, settings)
        return
    if is_missing(settings):
        _model(settings)  # With no provider, fail before a store is made.
    async with open_link(settings) as link:
        await _staff(link, name, settings)


def _model(settings: Settings) -> Behavior:
    # Imported here, since no other command needs it.
    from perdure import llm

    return Behavior(llm.model_agent(context_path=settings.context_path))


async def _staff(link: Link, name: str, settings: Settings) -> None:
    status, name = await link.call(GetStatus()), await find_agent(link, name)
    known = await link.call(GetAgent(name)) if await exists(link, name) else None
    kind = known.kind if known else DEFAULT_KIND
    hosted = kind in status.behaviors or name == status.model_agent
    if known and known.status == TERMINATED:
        raise Conflict(f"{name!r} is terminated; run `perdure agent resume` first")
    if known and not hosted and kind != DEFAULT_KIND and await _has_work(link, known):
        raise Conflict(
            f"{name!r} is of kind {kind!r} and has work that a model would take from its "
            "behavior; start its server, or chat with another agent"
        )
    model = {} if hosted else {kind: _model(settings)}
    await link.call(Spawn(name))
    async with run_behaviors(link, model, 1, Claim(agent=name, timeout=None)):
        await _converse(link, name)


async def _has_work(link: Link, agent: AgentInfo[Encoded]) -> bool:
    # The queue that a server keeps for the model is the model's to take.
    shared = set(agent.queues) - {f"{agent.name}/waited"}
    waiting = agent.messages_waiting or agent.tasks_waiting or shared
    return bool(waiting or await link.call(ListTimers(agent.name)))


async def _converse(link: Link, name: str) -> None:
    prompt, failed = "> " * sys.stdin.isatty(), False
    if prompt:
        click.echo(f"Chatting with {printable(name)}. Type exit to leave.")
    while (line := await _read_line(prompt)) is not None and line.lower() not in ("exit", "quit"):
        if not line:
            continue
        try:
            answer = answer_text(await Runtime(link).ask(name, line, sender=_SENDER))
        except TaskFailed as error:
            click.echo(f"Error: {error}", err=True)
            failed = True
            continue
        print_text(answer)
    if failed and not prompt:
        raise TaskFailed("some messages got no answer; see `perdure agent dead-letters`")


async def _read_line(prompt: str) -> str | None:
    click.echo(prompt, nl=False)
    # Unbuffered, since a thread that holds the buffer's lock would abort the interpreter's exit.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as raw:
        line = await trio.to_thread.run_sync(raw.readline, abandon_on_cancel=True)
    return line.decode("utf-8-sig", "replace").strip() if line else None
