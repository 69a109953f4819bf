"""`perdure agent chat`."""

import logging
import sys
from contextlib import suppress
from typing import Any

import click
import trio

from perdure.actors.agents.agent import DEFAULT_KIND
from perdure.actors.agents.inbox import Send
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
from perdure.persist.values.codec import encode
from perdure.persist.values.records import Encoded
from perdure.settings import MEMORY, Settings
from perdure.values import answer_text, as_text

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

    return Behavior(llm.model_agent(context_path=settings.context_path, stream=True))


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
            await _exchange(link, name, line)
        except TaskFailed as error:
            click.echo(f"Error: {error}", err=True)
            failed = True
    if failed and not prompt:
        raise TaskFailed("some messages got no answer; see `perdure agent dead-letters`")


async def _exchange(link: Link, name: str, line: str) -> None:
    """Text is shown as it comes. What is said about it goes to the standard error."""
    rt, screen = Runtime(link), _Screen()
    sent = await link.call(Send(name, encode(line), _SENDER, awaited=True))
    async for event in rt.stream(name, sent):
        value = event.value
        if event.kind == "data" and isinstance(value, str):
            screen.add(value)
        elif event.kind == "data" and isinstance(value, dict) and value.get("type") == "tool_call":
            screen.remark(f"[{value.get('tool')} {as_text(value.get('arguments'))[:200]}]")
        elif event.kind == "retract":
            screen.remark("[That attempt has failed.]")
        elif event.kind == "waiting" and value["kind"] == "approval":
            await _decide(rt, screen, value["target"], as_text(value["request"]))
    try:
        screen.finish(answer_text(await rt.result(sent, to=name)))
    finally:
        screen.end_line()


async def _decide(rt: Runtime, screen: "_Screen", approval: str, request: str) -> None:
    """Piped lines were written before the question, so they do not answer it."""
    if not sys.stdin.isatty():
        screen.remark(f"[It waits for `perdure agent decide {approval}` on {request}]")
        return
    screen.end_line()
    answer = await _read_line(f"Approve {printable(request)}? [y/N] ") or ""
    try:
        await rt.decide(approval, answer.lower() in ("y", "yes"), by=_SENDER)
    except Conflict as error:
        screen.remark(f"[{error}]")


class _Screen:
    def __init__(self) -> None:
        # What has come since the last remark.
        self._text = ""

    def add(self, text: str) -> None:
        self._text += text
        lines = text.replace("\r", "").replace("\t", "    ").split("\n")
        click.echo("\n".join(map(printable, lines)), nl=False)

    def end_line(self) -> None:
        if self._text and not self._text.endswith("\n"):
            click.echo()
        self._text = ""

    def remark(self, text: str) -> None:
        self.end_line()
        click.echo(printable(text), err=True)

    def finish(self, answer: str) -> None:
        """With what the tokens have left unsaid."""
        if (shown := self._text.strip()) and answer.strip().startswith(shown):
            self.add(answer.strip().removeprefix(shown))
        else:
            self.end_line()
            print_text(answer)


async def _read_line(prompt: str) -> str | None:
    click.echo(prompt, nl=False)
    # Unbuffered, since a thread that holds the buffer's lock would abort the interpreter's exit.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as raw:
        line = await trio.to_thread.run_sync(raw.readline, abandon_on_cancel=True)
    return line.decode("utf-8-sig", "replace").strip() if line else None
