"""The skills that agents can have: built in, registered, or from files, in that precedence."""

from collections.abc import Sequence
from typing import Protocol

from perdure.actors.core.machine import Singleton, read_named
from perdure.actors.core.operation import Address, Operation, operation
from perdure.actors.core.records import Skill
from perdure.persist import keys
from perdure.persist.backend import Backend
from perdure.persist.errors import Conflict

# dal's, under its names and with its tools.
BUILT_IN = (
    Skill(
        name="project_init",
        category="development",
        description="Help to start a new project.",
        tools=("dal_init",),
    ),
    Skill(
        name="development",
        category="development",
        description="Write, explain and debug code.",
        tools=("read_file", "write_file", "list_dir", "dal_check", "dal_run"),
    ),
    Skill(name="creative", category="creative", description="Write, and come up with ideas."),
    Skill(name="office", category="office", description="Plan schedules and prepare documents."),
    Skill(name="home", category="home", description="Help with everyday personal matters."),
)
DEFAULT_SKILLS = ("development", "creative", "office", "home")
_ALWAYS = "project_init"


class SkillRegistry(Singleton):
    table = "skills"


def skill_key(name: str) -> str:
    return f"{SkillRegistry.prefix_of()}skill/{keys.escape(name)}"


@operation("register_skill", "member")
class RegisterSkill(Operation[None]):
    """Store a skill, in place of any registered or file skill of its name."""

    skill: Skill

    def owner(self) -> Address:
        return SkillRegistry, ""

    async def apply(self, registry: SkillRegistry) -> None:
        if any(self.skill.name == skill.name for skill in BUILT_IN):
            raise Conflict(f"{self.skill.name!r} is a built-in skill; choose another name")
        registry.rows.save(skill_key(self.skill.name), self.skill)
        registry.rows.tell("skill", name=self.skill.name)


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

    async def perform(self, host: _Host) -> list[Skill]:
        registered = [s async for _, s in read_named(host.backend, skill_key(""), Skill)]
        return in_force(host.file_skills, registered)
