"""`perdure agent chat`."""

import sys
from contextlib import suppress
from typing import Any

import click
import trio

from perdure.actors.inbox import TakeMessages
from perdure.actors.lifecycle import Spawn
from perdure.actors.turns.claim import Claim
from perdure.behaviors import Behavior
from perdure.cli.common import printable, reporting_errors, settings_from, store_options
from perdure.cli.reach import reach
from perdure.engine import start_engine
from perdure.links import Link
from perdure.naming import find_agent
from perdure.operating import GetStatus
from perdure.persist.errors import NotFound, TaskFailed
from perdure.runtime import Runtime
from perdure.settings import MEMORY, Settings
from perdure.values import answer_text
from perdure.workers import run_behaviors

_SENDER = "user"


@click.command()
@click.argument("name", default="assistant")
@store_options
@reporting_errors
def chat(name: str, **flags: Any) -> None:
    """Talk to the agent NAME until `exit` or `quit`.

    A model answers, unless a running server has a behavior for the agent.
    """
    with suppress(KeyboardInterrupt):
        trio.run(_open, name, settings_from(flags))


async def _open(name: str, settings: Settings) -> None:
    if settings.location == MEMORY:
        async with start_engine(settings) as running:
            await _staff(running.link, name, settings)
    else:
        async with reach(settings) as link:
            await _staff(link, name, settings)


async def _staff(link: Link, name: str, settings: Settings) -> None:
    # Imported here, since no other command needs it.
    from perdure import llm

    runtime, status = Runtime(link), await link.call(GetStatus())
    name, kind = await find_agent(link, name), "ai"
    with suppress(NotFound):
        kind = (await runtime.agent(name).info()).kind
    hosted = kind in status.behaviors or name == status.model_agent
    model = {} if hosted else {kind: Behavior(llm.model_agent(context_path=settings.context_path))}
    await link.call(Spawn(name))
    async with run_behaviors(link, model, 1, Claim(agent=name, timeout=None)):
        await _converse(link, name)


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
        click.echo("\n".join(map(printable, answer.expandtabs().splitlines())))
        # The answer has been shown, so its copy need not wait in the sender's mailbox.
        await _discard_reply(link, name)
    if failed and not prompt:
        raise TaskFailed("some messages got no answer; see `perdure agent dead-letters`")


async def _discard_reply(link: Link, name: str) -> None:
    with suppress(NotFound):
        mailbox = Runtime(link).agent(_SENDER)
        waiting = await mailbox.messages(limit=2)
        if (await mailbox.info()).kind == "mailbox" and [m.sender for m in waiting] == [name]:
            await link.call(TakeMessages(_SENDER, limit=1))


async def _read_line(prompt: str) -> str | None:
    click.echo(prompt, nl=False)
    # Unbuffered, since a thread that holds the buffer's lock would abort the interpreter's exit.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as raw:
        line = await trio.to_thread.run_sync(raw.readline, abandon_on_cancel=True)
    return line.decode("utf-8-sig", "replace").strip() if line else None
