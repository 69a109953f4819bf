"""What is left of a damaged snapshot of dal's, put together again and imported."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from typing import Any

import orjson

from perdure.actors.agents.agent import MAILBOX_KIND
from perdure.actors.core.records import Counters
from perdure.compat.dal.importer import upgrade
from perdure.persist.errors import StoreDamaged
from perdure.persist.salvage.findings import NO_CHECKSUMS, Findings
from perdure.persist.salvage.fragments import Fragment, Trail, fragments_of

_AGENTS = "agent_contexts"
_PARTS_OF_AN_AGENT = ("config", "memory", "tasks", "message_queue", "performance_metrics")
# Between the memories of two agents lie more bytes than this, so a smaller hole joins none.
_HOLE_BYTES_MAX = 512


def salvage_dal(name: str, data: bytes, found: Findings) -> None:
    try:
        found.rows, warnings = upgrade(data)
    except StoreDamaged:
        document = _blank()
        for fragment in _attributed(data, found):
            if reason := _add(document, fragment):
                where = ".".join(filter(None, fragment.trail)) or name
                found.lose(f"{where} (offset {fragment.offset})", reason, fragment.text)
        if not data.rstrip().endswith(b"}") or b'"evolution_store"' not in data:
            found.lose(f"{name} from offset {len(data)}", "its end is gone")
        found.rows, warnings = upgrade(json.dumps(document).encode())
        warnings.append(NO_CHECKSUMS)
    found.warnings += warnings


def _is_whole(trail: Trail) -> bool:
    if trail[0] not in (_AGENTS, None):
        return len(trail) == 2
    return len(trail) == 4 or (len(trail) == 3 and trail[2] not in (*_PARTS_OF_AN_AGENT, None))


def _attributed(data: bytes, found: Findings) -> Iterator[Fragment]:
    """A hole may hide where one agent ends, and what follows must not go to that agent."""
    owner: str | None = None
    stated: str | None = None
    seen: set[Trail] = set()
    for fragment in fragments_of(data, _is_whole):
        if fragment.trail[0] not in (_AGENTS, None) or len(fragment.trail) < 3:
            yield fragment
            continue
        _, named, *rest = fragment.trail
        if named != stated:
            owner, stated, seen = named, named, set()
        if fragment.readable and rest == ["agent_id"] and owner is None:
            owner = _name_in(fragment.text)
        if fragment.readable and rest[-1] and (tuple(rest) in seen):
            owner, seen = None, set()
        if fragment.readable and owner is None:
            owner = f"lost+found-{fragment.offset}"
            found.warnings.append(f"the agent {owner!r} holds data whose owner is unknown")
        seen.add(tuple(rest))
        yield fragment._replace(trail=(_AGENTS, owner, *rest))
        if not fragment.readable and len(fragment.text) > _HOLE_BYTES_MAX:
            owner, seen = None, set()


def _name_in(text: bytes) -> str | None:
    with suppress(orjson.JSONDecodeError):
        if isinstance(name := orjson.loads(text), str):
            return name
    return None


def _add(document: dict[str, Any], fragment: Fragment) -> str | None:
    """Tries the piece by itself first. Gives the reason if the importer refuses it."""
    if not fragment.readable:
        return f"{len(fragment.text):,} bytes are unreadable"
    try:
        value, trial = json.loads(fragment.text.decode()), _blank()
        _place(trial, fragment.trail, value)
        upgrade(json.dumps(trial).encode())
        _place(document, fragment.trail, value)
    except (StoreDamaged, ValueError, RecursionError) as error:
        return str(error)
    return None


def _place(document: dict[str, Any], trail: Trail, value: Any) -> None:
    match trail:
        case ["version"]:
            return
        case ["agent_contexts", str(agent), *rest] if rest:
            holder = document[_AGENTS].setdefault(agent, _blank_agent(agent))
        case _:
            holder, rest = document, list(trail)
    match rest, holder.get(rest[0]):
        case [str(name)], None | str():
            holder[name] = value
        case [_, None], list(items):
            items.append(value)
        case [_, str(name)], dict(members) if rest[0] != _AGENTS:
            members[name] = value
        case _:
            raise ValueError("it is not known where this belongs")


def _blank() -> dict[str, Any]:
    lists: dict[str, Any] = {
        name: [] for name in ("task_queue", "message_bus", "registered_skills")
    }
    return {"version": 1, _AGENTS: {}, "evolution_store": {}, **lists}


def _blank_agent(name: str) -> dict[str, Any]:
    return {
        "config": {"name": name, "agent_type": MAILBOX_KIND, "role": "", "skills": []},
        "status": "idle",
        "memory": {},
        "tasks": [],
        "message_queue": [],
        "performance_metrics": {field.name: 0 for field in fields(Counters)},
    }
