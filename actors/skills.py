"""The skill registry: the actor that keeps registered skills."""

from perdure.actors.machine import Singleton, read_record
from perdure.actors.operation import Address, Operation, operation
from perdure.actors.records import Skill
from perdure.persist import keys


class SkillRegistry(Singleton):
    table = "skills"

    async def load(self) -> None:
        found = await self.rows.scan(skill_key(""))
        self.skills = {s.name: s for s in (read_record(key, text, Skill) for key, text in found)}


def skill_key(name: str) -> str:
    return f"{SkillRegistry.prefix_of()}skill/{keys.escape(name)}"


@operation("register_skill", "member")
class RegisterSkill(Operation[None]):
    """Store a skill, in place of any other of its name."""

    skill: Skill

    def owner(self) -> Address:
        return SkillRegistry, ""

    async def apply(self, registry: SkillRegistry) -> None:
        registry.rows.save(skill_key(self.skill.name), self.skill)
        registry.skills[self.skill.name] = self.skill


@operation("list_skills", "read-only")
class ListSkills(Operation[list[Skill]]):
    """List the skills, by name."""

    def owner(self) -> Address:
        return SkillRegistry, ""

    async def apply(self, registry: SkillRegistry) -> list[Skill]:
        return [skill for _, skill in sorted(registry.skills.items())]
