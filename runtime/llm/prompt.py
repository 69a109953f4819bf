"""What the model is told. Every part but the input itself has a bound."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from perdure.actors.core.records import AgentInfo, Skill
from perdure.actors.search.texts import snippet_of
from perdure.adapters.durable.run import text_of
from perdure.llm.evolve import Context, Exchange

_SECTION_CHARS_MAX = 8000
_ITEM_CHARS_MAX = 1000
_SUMMARY_CHARS_MAX = 2400
_EXCERPT_CHARS_MAX = 450
_CUT = " [cut]"


@dataclass(frozen=True)
class Prompt:
    instructions: str
    history: Sequence[Exchange]
    request: str


def cut(text: str, chars_max: int) -> str:
    return text if len(text) <= chars_max else text[: chars_max - len(_CUT)] + _CUT


def instructions(
    agent: AgentInfo,
    skills: Iterable[Skill],
    memory: Mapping[str, Any],
    context: Context,
    sender: str | None,
    *,
    loadable: Sequence[Skill] = (),
    notes: Sequence[str] = (),
    earlier: Sequence[str] = (),
) -> str:
    """The `loadable` skills have instructions to read when they are needed."""
    names = {skill.name for skill in loadable}
    skills = [skill for skill in skills if skill.name not in names]
    sections = {
        "Role": cut(agent.role, _SECTION_CHARS_MAX),
        "Skills": _listed([f"{s.name}: {s.description}" for s in skills if s.description]),
        "Skills to read with the read_skill tool, before any work that one fits": _listed(
            [f"{skill.name}: {skill.description}" for skill in loadable]
        ),
        "Memory": _memory(memory),
        "Working memory, newest first": _listed(context.notes[::-1]),
        "Summary of earlier work": cut(context.summary, _SUMMARY_CHARS_MAX),
        "Earlier exchanges that may bear on the latest message, as a record only": _listed(earlier),
    }
    called = f" People call you {agent.label}." if agent.label != agent.name else ""
    opening = (
        f"You are the agent {agent.name}.{called} Answer in plain text. You see only the recent "
        "conversation, so use the remember tool for facts that you will need later."
    )
    parts = [opening, *(f"## {title}\n{text}" for title, text in sections.items() if text)]
    parts += filter(None, notes)
    if sender is not None:
        parts.append(f"The latest message is from {sender}, who receives your answer.")
    return text_of("\n\n".join(parts))


def _memory(memory: Mapping[str, Any]) -> str:
    """Values while they fit, then bare keys, which the model can recall."""
    keys = sorted(memory)
    shown = _fitting(f"{key}: {text_of(memory[key])}" for key in keys)
    if len(shown) < len(keys):
        rest = cut(", ".join(keys[len(shown) :]), _SECTION_CHARS_MAX // 2)
        shown.append(f"{len(keys) - len(shown)} more keys, to read with the recall tool: {rest}")
    return "\n".join(shown)


def _listed(items: Sequence[str]) -> str:
    shown = _fitting(items)
    if len(shown) < len(items):
        shown.append(f"({len(items) - len(shown)} more are left out)")
    return "\n".join(shown)


def _fitting(items: Iterable[str]) -> list[str]:
    lines, room = [], _SECTION_CHARS_MAX
    for item in items:
        line = f"- {cut(item, _ITEM_CHARS_MAX)}"
        if (room := room - len(line) - 1) < 0:
            break
        lines.append(line)
    return lines


def recent(entries: Sequence[Any], *, count_max: int, chars_max: int) -> list[Exchange]:
    """The newest entries that fit, oldest first. No one text takes more than half the room."""
    kept: list[Exchange] = []
    room = chars_max
    for entry in reversed(entries[-count_max:]):
        # Any program may append to the log.
        fields = entry if isinstance(entry, dict) and "user" in entry else {"user": entry}
        user = cut(text_of(fields["user"]), chars_max // 2)
        agent = cut(text_of(fields.get("agent") or ""), chars_max // 2)
        if (room := room - len(user) - len(agent)) < 0:
            break
        at, sender = fields.get("at", ""), fields.get("sender")
        kept.append(Exchange(at=at, sender=sender, user=user, agent=agent or None))
    return kept[::-1]


def excerpt(exchange: Exchange, query: str) -> str:
    """An exchange in one line, with what is nearest to the query of a long one."""
    said, answer = (
        snippet_of(text or "", query, _EXCERPT_CHARS_MAX)
        for text in (exchange["user"], exchange["agent"])
    )
    when = f"[{exchange['at']}] " * bool(exchange["at"])
    return f"{when}{exchange['sender'] or 'Input'}: {said}" + f" | You: {answer}" * bool(answer)


def input_text(body: Any, source: str) -> str:
    return {"task": "Task: ", "timer": "Timer: "}.get(source, "") + text_of(body)


def request(body: Any, source: str, metadata: Any) -> str:
    """The input, with dal's objective and sub-tasks."""
    # Providers refuse an empty message.
    parts = [text if (text := input_text(body, source)).strip() else "(empty message)"]
    metadata = metadata if isinstance(metadata, dict) else {}
    objective, sub_tasks = metadata.get("objective"), metadata.get("sub_tasks")
    if objective and text_of(objective) != text_of(body):
        parts.append(f"## Objective\n{text_of(objective)}")
    if sub_tasks:
        items = sub_tasks if isinstance(sub_tasks, list | tuple) else [sub_tasks]
        numbered = (f"{number}. {text_of(item)}" for number, item in enumerate(items, 1))
        parts.append("\n".join(["## Sub-tasks", *numbered]))
    return "\n\n".join(parts)
