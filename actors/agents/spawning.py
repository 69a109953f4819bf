"""Creating agents."""

from collections.abc import Sequence

from perdure.actors.agents.agent import DEFAULT_KIND, MAILBOX_KIND, Agent, ForAgent
from perdure.actors.core.operation import letter, letter_named, operation
from perdure.actors.core.records import Profile, Text
from perdure.actors.registry.kinds import version_for_new_agent
from perdure.persist.errors import Conflict
from perdure.persist.values.records import NULL, Encoded


@operation("spawn", "member", tool=True)
class Spawn(ForAgent[Profile[Encoded]]):
    """Create an agent, or get the one of that name as it is. Another `kind` is a conflict."""

    agent: str
    kind: str | None = None
    skills: Sequence[str] = ()
    role: Text = ""
    label: str | None = None
    metadata: Encoded = NULL

    async def apply(self, agent: Agent) -> Profile[Encoded]:
        if agent.profile is None:
            await self._create(agent)
        elif agent.profile.kind == MAILBOX_KIND and self.kind != MAILBOX_KIND:
            # It only stood in for the agent that is now spawned, and hands over what it holds.
            agent.node.scheduler.withdraw(agent.name, MAILBOX_KIND, exists=False)
            await self._create(agent, agent.profile.queues, agent.profile.topics)
            kind = agent.require().kind
            agent.rows.letters += [
                letter_named("enroll", queue, agent.name, kind) for queue in agent.queues
            ]
        profile = agent.require()
        if self.kind not in (None, profile.kind):
            raise Conflict(
                f"the agent {agent.name!r} is of kind {profile.kind!r}, not {self.kind!r}"
            )
        return profile

    async def _create(
        self, agent: Agent, queues: tuple[str, ...] = (), topics: tuple[str, ...] = ()
    ) -> None:
        kind = DEFAULT_KIND if self.kind is None else self.kind
        agent.set_profile(
            Profile(
                name=agent.name,
                kind=kind,
                label=agent.name if self.label is None else self.label,
                role=self.role,
                skills=tuple(self.skills),
                state_version=await version_for_new_agent(kind, agent),
                queues=queues,
                topics=topics,
                created_at=agent.node.now(),
                metadata=self.metadata,
            )
        )


async def spawn_if_absent(agent: Agent, kind: str | None) -> None:
    if kind is not None and (agent.profile is None or agent.profile.kind == MAILBOX_KIND):
        await Spawn(agent.name, kind).apply(agent)


@letter("summon")
class Summon(ForAgent[None]):
    """For a task that is already in its queue."""

    agent: str
    kind: str

    async def apply(self, agent: Agent) -> None:
        await spawn_if_absent(agent, self.kind)
        agent.rows.send(letter_named("enroll", agent.name, agent.name, agent.require().kind))


@letter("spawn_by_turn")
class SpawnByTurn(ForAgent[None]):
    agent: str
    kind: str
    skills: Sequence[str] = ()
    role: Text = ""
    label: str | None = None
    metadata: Encoded = NULL

    async def apply(self, agent: Agent) -> None:
        await Spawn(**vars(self)).apply(agent)
