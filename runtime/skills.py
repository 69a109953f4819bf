"""The skills that agents can have: built in, registered, or from files, in that precedence."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from perdure.actors.core.machine import read_named
from perdure.actors.core.operation import Operation, operation
from perdure.actors.core.records import Skill
from perdure.actors.registry.skills import BUILT_IN, DEFAULT_SKILLS, skill_key
from perdure.compat.dal import skill_files
from perdure.persist.backend import Backend

logger = logging.getLogger("perdure")

_USUAL_PATH = Path(".dal")
_ALWAYS = "project_init"


def load_file_skills(configured: str) -> tuple[list[Skill], list[str]]:
    """As in dal, a path that does not exist falls through to the usual one."""
    path, missing = Path(os.path.expanduser(configured)), []
    if not os.path.exists(path) and path != _USUAL_PATH:
        path, missing = _USUAL_PATH, [f"skills_path is {configured}, which does not exist"]
    skills, broken = skill_files.load(path) if os.path.exists(path) else ([], [])
    for warning in missing + broken:
        logger.warning("%s", warning)
    return skills, missing + broken


def in_force(from_files: list[Skill], registered: list[Skill]) -> list[Skill]:
    by_name = {skill.name: skill for skill in (*from_files, *registered, *BUILT_IN)}
    return [skill for _, skill in sorted(by_name.items())]


def skills_of(names: Sequence[str], known: list[Skill]) -> list[Skill]:
    """An agent's skills by dal's rules: a default set, one that all have, and no unknown ones."""
    wanted, by_name = names or DEFAULT_SKILLS, {skill.name: skill for skill in known}
    ordered = dict.fromkeys(wanted if _ALWAYS in wanted else (_ALWAYS, *wanted))
    return [by_name[name] for name in ordered if name in by_name]


class _Host(Protocol):
    backend: Backend
    file_skills: list[Skill]


@operation("list_skills", "read-only")
class ListSkills(Operation[list[Skill]]):
    """List the built-in, registered and file skills, by name."""

    async def perform(self, engine: _Host) -> list[Skill]:
        registered = [s async for _, s in read_named(engine.backend, skill_key(""), Skill)]
        return in_force(engine.file_skills, registered)
