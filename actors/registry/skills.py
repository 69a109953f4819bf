"""The skill registry: the actor that keeps registered skills."""

from perdure.actors.core.machine import Singleton
from perdure.actors.core.operation import Address, Operation, operation
from perdure.actors.core.records import Skill
from perdure.persist import keys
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
