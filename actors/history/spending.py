"""What turns have spent: a total for each agent, and one for the whole tree of each input."""

import hashlib
import math

from perdure.actors.agents.agent import Agent, ForAgent
from perdure.actors.agents.state import Held
from perdure.actors.core.checks import check_name
from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import Machine, read_named
from perdure.actors.core.operation import Address, Operation, letter, operation
from perdure.actors.core.records import Ref
from perdure.actors.core.retention import Retained
from perdure.actors.history.records import Amounts
from perdure.persist import keys
from perdure.persist.errors import Invalid
from perdure.persist.values import records

SPENT = "spent/"

_MARK_CHARS = 12
# A lineage names the first few inputs of its chain, and the latest.
_FIRST_CHARS, _LATEST_CHARS = 4 * _MARK_CHARS, 12 * _MARK_CHARS


def mark_of(to: str, input_id: str) -> str:
    """The copies of a publication share an id. A task's ref names its queue."""
    name = input_id if "@" in input_id else f"{to}/{input_id}"
    return hashlib.blake2b(name.encode(), digest_size=_MARK_CHARS // 2).hexdigest()


def lineage_after(lineage: str, to: str, input_id: str) -> str:
    """For what that input causes."""
    longer = lineage + mark_of(to, input_id)
    if len(longer) <= _FIRST_CHARS + _LATEST_CHARS:
        return longer
    return longer[:_FIRST_CHARS] + longer[-_LATEST_CHARS:]


def check(amounts: Amounts) -> None:
    for name, amount in amounts.items():
        check_name(name, "the name of an amount")
        if type(amount) not in (int, float) or not (math.isfinite(amount) and 0 <= amount < 2**63):
            raise Invalid(f"what is spent of {name!r} must be a number from 0, not {amount!r:.60}")


def total(*each: Amounts) -> Amounts:
    sums: Amounts = {}
    for amounts in each:
        for name, amount in amounts.items():
            sums[name] = round(sums.get(name, 0) + amount, 12)
    return {name: int(amount) if amount == int(amount) else amount for name, amount in sums.items()}


def spent_key(agent: str) -> str:
    return SPENT + keys.escape(agent)


async def add(agent: Agent, lineage: str, amounts: Amounts) -> None:
    check(amounts)
    if agent.profile is not None:
        so_far = await agent.rows.load(spent_key(agent.name), Amounts) or {}
        agent.rows.save(spent_key(agent.name), total(so_far, amounts))
    for start in range(0, len(lineage), _MARK_CHARS):
        agent.rows.send(Charge(lineage[start : start + _MARK_CHARS], amounts))


async def add_for(agent: Agent, held: Held, amounts: Amounts) -> None:
    item = await agent.read_input(held)
    turn = item.id if held.source == "timer" else held.name
    await add(agent, lineage_after(item.lineage, agent.name, turn), amounts)


class Ledger(Machine):
    """There are sixteen, each with the totals whose marks begin with its name."""

    table = "ledger"
    retention_factor = 52


@letter("charge")
class Charge(Operation[None]):
    mark: str
    amounts: Amounts

    def owner(self) -> Address:
        return Ledger, self.mark[0]

    async def apply(self, ledger: Ledger) -> None:
        totals = Retained(ledger, "total")
        so_far = records.load(await totals.get(self.mark) or b"{}", Amounts)
        await totals.put(self.mark, records.dump(total(so_far, self.amounts)))


@operation("spent_on", "read-only", tool=True)
class SpentOn(Operation[Amounts]):
    """Total what a message to an agent or a task, by its ref, has cost with all that it caused."""

    to: str
    id: Ref

    def owner(self) -> Address:
        return Ledger, mark_of(self.to, self.id)[0]

    async def apply(self, ledger: Ledger) -> Amounts:
        text = await Retained(ledger, "total").get(mark_of(self.to, self.id))
        return total(records.load(text or b"{}", Amounts))


@operation("spent_by", "read-only", tool=True, command="agent spent")
class SpentBy(ForAgent[Amounts]):
    """Total what an agent's turns have spent, failed and cancelled ones too."""

    agent: str

    async def apply(self, agent: Agent) -> Amounts:
        agent.require()
        return total(await agent.rows.load(spent_key(agent.name), Amounts) or {})


@operation("spent_by_all", "read-only")
class SpentByAll(Operation[Amounts]):
    """Total what the agents that exist have spent."""

    async def perform(self, system: JobContext) -> Amounts:
        return total(*[each async for _, each in read_named(system.backend, SPENT, Amounts)])
