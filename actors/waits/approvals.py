"""Approvals: a turn's question to a person, and the one answer that it gets."""

from dataclasses import dataclass

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_named, read_record
from perdure.actors.core.operation import Address, Operation, Refuse, operation
from perdure.actors.core.records import Message, Ref, Text
from perdure.actors.core.retention import Retained
from perdure.actors.core.selecting import Part, select
from perdure.actors.topics import Announce
from perdure.actors.waits import parked as parking
from perdure.actors.waits.parked import APPROVALS, approval_key, prefix_in
from perdure.actors.waits.records import APPROVALS_TOPIC, Approval, Decision, ParkedTurn
from perdure.persist.errors import Conflict, NotFound
from perdure.persist.values import codec, records
from perdure.persist.values.records import NULL, Encoded


@dataclass(frozen=True)
class OpenApproval:
    approval: Approval[Encoded]
    turn: str


def ask(agent: Agent, wait: ParkedTurn, request: Encoded) -> None:
    approval = Approval(
        id=wait.target or "",
        agent=agent.name,
        request=request,
        asked_at=wait.since,
        expires_at=wait.until,
    )
    agent.rows.save(approval_key(agent.name, approval.id), OpenApproval(approval, wait.id))
    agent.rows.tell("approval", agent=agent.name, id=approval.id, status="open")
    notice = Message(
        id=agent.node.new_id("msg"),
        body=records.dump(approval),
        sender=agent.name,
        topic=APPROVALS_TOPIC,
        sent_at=wait.since,
        metadata=NULL,
    )
    agent.rows.send(Announce(APPROVALS_TOPIC, notice))


@operation("list_approvals", "read-only", tool=True, command="agent approvals")
class ListApprovals(Operation[list[Approval[Encoded]]]):
    """List the open approvals, of all agents or of one, oldest first."""

    agent: str | None = None

    async def perform(self, system: JobContext) -> list[Approval[Encoded]]:
        prefix = APPROVALS if self.agent is None else prefix_in(APPROVALS, self.agent)
        now = system.node.now() if system.node else 0
        found = [row.approval async for _, row in read_named(system.backend, prefix, OpenApproval)]
        in_time = [each for each in found if each.expires_at is None or each.expires_at > now]
        return sorted(in_time, key=lambda each: each.asked_at)


@operation("page_approvals", "read-only", internal=True)
class PageApprovals(Operation[Part[Approval[Encoded]]]):
    """The parts follow the agents' names, and each has its oldest first."""

    limit: int
    after: Text | None = None

    async def perform(self, system: JobContext) -> Part[Approval[Encoded]]:
        now = system.node.now() if system.node else 0

        async def pick(key: str, text: bytes) -> Approval[Encoded] | None:
            approval = read_record(key, text, OpenApproval).approval
            return approval if approval.expires_at is None or approval.expires_at > now else None

        part = await select(system.backend, APPROVALS, self.after, self.limit, pick)
        return Part(sorted(part.rows, key=lambda each: each.asked_at), part.after)


@operation("approval_of_turn", "read-only", internal=True)
class ApprovalOfTurn(ForAgent[Approval[Encoded] | None]):
    """The open approval that the turn of this input waits for."""

    agent: str
    turn: Ref

    async def apply(self, agent: Agent) -> Approval[Encoded] | None:
        parked = await parking.load(agent, self.turn)
        if parked is None or parked.wait.kind != "approval":
            return None
        key = approval_key(agent.name, parked.wait.target or "")
        row, until = await agent.rows.load(key, OpenApproval), parked.wait.until
        return row.approval if row and (until is None or until > agent.node.now()) else None


@operation("has_decided", "read-only", internal=True)
class HasDecided(ForAgent[bool]):
    """Whether a `decide` with this idempotency key has taken effect."""

    agent: str
    key: str

    async def apply(self, agent: Agent) -> bool:
        return await Retained(agent, "receipt").get(self.key) is not None


@operation("get_decision", "read-only", internal=True)
class GetDecision(Operation[Decision[Encoded] | None]):
    id: Ref

    def owner(self) -> Address:
        return Agent, self.id.partition("@")[2]

    async def apply(self, agent: Agent) -> Decision[Encoded] | None:
        text = await Retained(agent, "decision").get(self.id)
        return None if text in (None, NULL) else records.load(text or NULL, Decision[Encoded])


@operation("decide", "member", tool=True, command="agent decide")
class Decide(Operation[None]):
    """Answer an approval. Another answer, or a late one, is a conflict. The same is not."""

    id: Ref
    approved: bool
    by: str | None = None
    note: Text = ""
    value: Encoded = NULL
    idempotency_key: str | None = None

    def owner(self) -> Address:
        return Agent, self.id.partition("@")[2]

    async def apply(self, agent: Agent) -> Refuse | None:
        row = await agent.rows.load(approval_key(agent.name, self.id), OpenApproval)
        if row is not None and (parked := await parking.load_waiting(agent, row.turn)):
            decision = Decision(self.approved, self.by, self.note, self.value)
            await parking.end_wait(agent, parked, "ended", records.dump(decision))
            return None
        if (text := await Retained(agent, "decision").get(self.id)) is None:
            raise NotFound(f"there is no approval {self.id!r}, or its agent was deleted")
        if text == NULL:
            return Refuse(
                Conflict(f"the approval {self.id} has expired, or its turn was cancelled")
            )
        first = records.load(text, Decision[Encoded])
        is_same = (first.approved, first.note) == (self.approved, self.note)
        if not is_same or codec.canonical(first.value) != codec.canonical(self.value):
            verdict = "approved" if first.approved else "rejected"
            raise Conflict(
                f"the approval {self.id} was already {verdict} by {first.by or 'someone'}"
            )
        return None
