"""`perdure agent`. Every command but `serve` works with or without a running server."""

import logging
from typing import Any, NoReturn

import click

from perdure.actors import limits
from perdure.actors.agents import inbox, lifecycle, memory, spawning, termination, timers
from perdure.actors.core import dead_letters
from perdure.actors.core.operation import Operation
from perdure.actors.core.records import Skill
from perdure.actors.history import erasing, reading, rewinding, spending, surveys
from perdure.actors.queues import tasks
from perdure.actors.registry.skills import ListSkills, in_force
from perdure.actors.search.matches import Search
from perdure.actors.turns import retry
from perdure.actors.turns.cancelling import Cancel
from perdure.actors.waits import approvals, signals
from perdure.actors.waits.listing import ListWaits
from perdure.cli import history, showing
from perdure.cli.chat import chat
from perdure.cli.common import (
    json_option,
    left_out,
    parse_option,
    print_json,
    print_text,
    reporting_errors,
    settings_from,
    store_options,
    value_from,
)
from perdure.cli.derive import Style, Styles, call, commands_of
from perdure.cli.serve import serve
from perdure.cli.store_link import is_missing
from perdure.compat.dal.skill_files import load_file_skills
from perdure.persist.errors import NotFound
from perdure.settings import MEMORY, Settings

logger = logging.getLogger("perdure")


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="[TYPE] NAME")
@click.option("--role", default="", help="What it is for. A model is told this.")
@click.option("--skill", "skills", multiple=True, help="May be repeated.")
@left_out("--mold", "molds")
@left_out("--param", "molds")
@store_options
@json_option
@reporting_errors
def create(words: list[str], role: str, skills: list[str], as_json: bool, **flags: Any) -> None:
    """Create the agent NAME of a TYPE, by default ai, or show it if it exists."""
    if len(words) > 2:
        raise click.UsageError("give a TYPE and a NAME; quote a name that has spaces")
    settings, kind = settings_from(flags), words[0] if len(words) == 2 else None
    found = call(spawning.Spawn(words[-1], kind, skills, role), settings)
    (print_json if as_json else showing.profile)(found)
    if (role and role != found.role) or (skills and tuple(skills) != found.skills):
        logger.warning("%r already exists, and keeps its role and skills", words[-1])
    elif skills:
        for name in sorted(set(skills) - {skill.name for skill in _known_skills(settings)}):
            logger.warning("there is no skill named %r yet; see `perdure agent skills`", name)


def _known_skills(settings: Settings) -> list[Skill]:
    """Skill files can be tried out before there is a store."""
    if settings.location == MEMORY or is_missing(settings):
        return in_force(load_file_skills(settings.skills_path)[0], [])
    skills: list[Skill] = call(ListSkills(), settings)
    return skills


@click.command("skills")
@store_options
@json_option
@reporting_errors
def skills_command(as_json: bool, **flags: Any) -> None:
    """List the built-in, registered and file skills, by name."""
    (print_json if as_json else showing.skills)(_known_skills(settings_from(flags)))


@click.command("memory")
@click.argument("agent")
@click.argument("key", required=False)
@click.argument("value", required=False)
@click.option("--forget", is_flag=True, help="Remove KEY.")
@click.option("--purge", is_flag=True, help="With --forget: erase its earlier values too.")
@click.option("--at", type=int, metavar="SEQ", help="As it was after this entry of the history.")
@parse_option
@store_options
@json_option
@reporting_errors
def memory_command(
    agent: str,
    key: str | None,
    value: str | None,
    forget: bool,
    purge: bool,
    at: int | None,
    parse: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Show an agent's memory or one KEY of it, or store a VALUE there."""
    if forget and (key is None or value is not None):
        raise click.UsageError("--forget takes a KEY and no VALUE")
    if (purge and not forget) or (at is not None and (forget or value is not None)):
        raise click.UsageError("--purge goes with --forget, and --at with reading")
    op: Operation[Any]
    if at is not None:
        op = reading.RecallAt(agent, at, key)
    elif key is None:
        op = memory.ReadMemory(agent)
    elif value is not None:
        op = memory.Remember(agent, key, value_from(value, parse=parse))
    else:
        op = erasing.Forget(agent, key, purge=purge) if forget else memory.Recall(agent, key)
    found = call(op, settings_from(flags))
    if key is not None and found == {}:
        raise NotFound(f"the agent {agent!r} has no key {key!r}")
    if as_json:
        print_json(found)
    elif key is not None and found is not None:
        print_text(showing.value(found[key]))
    elif found is not None:
        showing.memory(found)


@click.group("dead-letters", invoke_without_command=True)
@store_options
@json_option
@click.pass_context
def dead(context: click.Context, /, **flags: Any) -> None:
    """List, retry and purge the work that was given up."""
    given = {name: value for name, value in flags.items() if value}
    if context.invoked_subcommand is None:
        context.invoke(dead.commands["list"], **given)
    else:
        context.default_map = {context.invoked_subcommand: given}


def _not_here(name: str, what: str) -> click.Command:
    def refuse(**_: Any) -> NoReturn:
        raise click.ClickException(f"perdure leaves out dal's {what}; see docs/coming-from/dal.md")

    return click.Command(
        name,
        callback=refuse,
        params=[click.Argument(["rest"], nargs=-1)],
        context_settings={"ignore_unknown_options": True},
        add_help_option=False,
        hidden=True,
    )


_STYLES: Styles = {
    lifecycle.ListAgents: Style(showing.agents, summary="List the agents."),
    lifecycle.GetAgent: Style(showing.info),
    termination.TerminateAgent: Style(showing.saying("Terminated.")),
    termination.ResumeAgent: Style(showing.saying("Resumed.")),
    termination.DeleteAgent: Style(showing.saying("Deleted.")),
    inbox.Send: Style(click.echo, ["sender", "to", "body"], {"type": "text", "awaited": False}),
    inbox.ListMessages: Style(showing.messages),
    Search: Style(showing.matches),
    timers.ListTimers: Style(showing.timers),
    tasks.Assign: Style(
        click.echo, summary="Put a task in an agent's queue or a shared one, and print its id."
    ),
    tasks.ListTasks: Style(showing.tasks),
    tasks.GetTask: Style(showing.task),
    Cancel: Style(lambda gone: click.echo("Cancelled." if gone else "It had already finished.")),
    dead_letters.ListDeadLetters: Style(showing.dead_letters),
    retry.RetryDeadLetters: Style(showing.saying("Queued {:,}."), ["id"]),
    dead_letters.PurgeDeadLetters: Style(showing.saying("Purged {:,}."), ["id"]),
    signals.Signal: Style(showing.saying("Signalled."), ["to", "name", "value"]),
    approvals.ListApprovals: Style(showing.approvals, ["agent"]),
    approvals.Decide: Style(
        showing.saying("Decided."), summary="Answer an approval. APPROVED is yes or no."
    ),
    ListWaits: Style(showing.waits, ["agent"]),
    limits.SetLimit: Style(showing.saying("Set.")),
    limits.ListLimits: Style(showing.limits),
    reading.ReadHistory: Style(history.history),
    surveys.Trace: Style(history.trace),
    surveys.ListFailures: Style(history.failures),
    spending.SpentBy: Style(history.spent),
    rewinding.Fork: Style(showing.saying("Forked.")),
    rewinding.Rewind: Style(showing.saying("Rewound.")),
}

for _command in commands_of("agent dead-letters", _STYLES):
    dead.add_command(_command)

task = click.Group(
    "task", help="Assign, list, show and cancel tasks.", commands=commands_of("agent task", _STYLES)
)

agent = click.Group(
    "agent",
    help="Host agents, look at them and give them work.",
    commands=[
        serve,
        chat,
        create,
        memory_command,
        skills_command,
        task,
        dead,
        *commands_of("agent", _STYLES),
        _not_here("fleet", "fleets"),
        _not_here("mold", "molds"),
    ],
)
