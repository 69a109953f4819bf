"""The tools that `agent.toml` or a skill's folder adds to the model's usual ones."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from anyio import to_thread

from perdure.actors.core.checks import check_name
from perdure.actors.core.records import AgentInfo
from perdure.api.turns.turn import Turn
from perdure.llm.abilities import Abilities
from perdure.llm.pages import part_of
from perdure.llm.tools import TOOLS, Tool, next_hop
from perdure.persist.errors import Deadlock, Invalid, NotAllowed, NotFound, TaskFailed, TimedOut
from perdure.skill_folders import FILE, SkillFolder, same_name
from perdure.values import answer_text

# So that the model replaces no timer of the program's.
_SCHEDULES = "schedule/"
_FILES_LISTED_MAX = 100


def tools_for(abilities: Abilities, folders: Sequence[SkillFolder]) -> dict[str, Tool]:
    check_name(abilities.knowledge_base, "knowledge_base")
    tools = dict(TOOLS)
    for name in ("assert", "query"):
        run = partial(TOOLS[name].run, base=abilities.knowledge_base)
        tools[name] = replace(TOOLS[name], run=run)
    if abilities.ask:
        whom = "The agent's name" if abilities.ask is True else " or ".join(abilities.ask)
        tools["ask"] = Tool(
            "Ask another agent, and wait for its answer.",
            {"to": whom, "body": "The question, with all that is needed to answer it"},
            partial(_ask, abilities),
        )
    if abilities.schedule:
        tools |= _SCHEDULING
    if folders:
        tools["read_skill"] = Tool(
            "Read a skill's instructions, or one of the files that they name.",
            {"name": "The skill's name"},
            partial(_read_skill, folders),
            {"file": "Such as references/forms.md", "offset": "Where to read on in a long one"},
        )
    return tools


async def _ask(abilities: Abilities, turn: Turn, to: Any, body: Any) -> str:
    check_name(to, "to")
    if isinstance(abilities.ask, list) and to not in abilities.ask:
        raise NotAllowed(f"you may ask only {', '.join(abilities.ask)}")
    try:
        answer = await turn.ask(to, body, timeout=abilities.ask_timeout, metadata=next_hop(turn))
    except (Deadlock, TaskFailed, TimedOut) as error:
        return f"Error: {error}."
    return answer_text(answer) or "It gave no answer."


async def _schedule(
    turn: Turn, name: Any, prompt: Any, at: Any = None, cron: Any = None, zone: Any = None
) -> str:
    check_name(name, "name")
    if (at is None) == (cron is None):
        raise Invalid("give either at or cron")
    if cron is not None:
        # A sixth field counts seconds, and each firing is a paid request.
        if len(str(cron).split()) != 5:
            raise Invalid("cron must have five fields, as in 0 9 * * MON-FRI")
        turn.set_timer(_SCHEDULES + name, prompt, cron=cron, zone=zone)
        return "Scheduled."
    try:
        moment = dt.datetime.fromisoformat(at)
    except (TypeError, ValueError):
        raise Invalid("at must be a time such as 2030-01-31T09:00+01:00") from None
    if moment.tzinfo is None or moment <= turn.now():
        raise Invalid("at must lie ahead, and end in its offset from UTC, such as +01:00 or Z")
    turn.set_timer(_SCHEDULES + name, prompt, at=moment)
    return "Scheduled."


async def _unschedule(turn: Turn, name: Any) -> str:
    check_name(name, "name")
    turn.cancel_timer(_SCHEDULES + name)
    return "There is no such schedule now."


_SCHEDULING = {
    "schedule": Tool(
        "Have a prompt sent to yourself later, in place of any schedule of that name.",
        {"name": "A short name for the schedule", "prompt": "What you are then to do"},
        _schedule,
        {
            "at": "For once: a time such as 2030-01-31T09:00+01:00",
            "cron": "For again and again: such as 0 9 * * MON-FRI",
            "zone": "The time zone of cron, such as Europe/Berlin, if not UTC",
        },
    ),
    "unschedule": Tool("Cancel a schedule.", {"name": "The schedule's name"}, _unschedule),
}


def offered_to(agent: AgentInfo[Any], folders: Sequence[SkillFolder]) -> list[SkillFolder]:
    """An agent that names no skills has them all."""
    own = {*map(same_name, agent.skills)}
    return [each for each in folders if not own or same_name(each.skill.name) in own]


async def _read_skill(
    folders: Sequence[SkillFolder], turn: Turn, name: Any, file: Any = FILE, offset: Any = 0
) -> str:
    offered = {same_name(each.skill.name): each for each in offered_to(await turn.info(), folders)}
    if (folder := offered.get(same_name(str(name)))) is None:
        raise NotFound(f"you have no skill {name!r:.80} to read")
    text, head = await to_thread.run_sync(folder.read, file), f"{folder.skill.name}/{file}"
    if file == FILE and (files := await to_thread.run_sync(folder.files)):
        text += f"\n\nIts files: {', '.join(files[:_FILES_LISTED_MAX])}"
    return part_of(head, text, offset)
