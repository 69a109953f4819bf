"""An input's saved steps and finished parts: rows under its seed, for whoever has the input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from perdure.actors.core.machine import Machine, Rows
from perdure.actors.core.operation import Address, Continue, Operation, letter
from perdure.persist import keys
from perdure.persist.values.records import Encoded, Opaque


@dataclass(frozen=True)
class Step:
    # How many were saved before it.
    number: int
    result: Encoded
    # What its function buffered, in the worker's own form.
    effects: Sequence[Opaque] = ()
    # None if it is the step's identity.
    name: str | None = None
    seconds: float | None = None
    part: int = 0


class Steps(Machine):
    table = "steps"


def step_key(seed: str, identity: str) -> str:
    return f"{Steps.prefix_of(seed)}step/{keys.escape(identity)}"


def part_key(seed: str, number: int) -> str:
    return f"{Steps.prefix_of(seed)}part/{keys.counter(number)}"


def outcome_key(seed: str, number: int) -> str:
    """Of the wait that ends that part."""
    return f"{Steps.prefix_of(seed)}outcome/{keys.counter(number)}"


def drop_steps(rows: Rows, seed: str | None) -> None:
    """For an input that is gone for good."""
    if seed is not None:
        rows.send(DropSteps(seed))


@letter("drop_steps")
class DropSteps(Operation[None]):
    bulky = True

    seed: str
    after: str | None = None

    def owner(self) -> Address:
        return Steps, self.seed

    async def apply(self, steps: Steps) -> Continue | None:
        # Another actor has written them.
        steps.rows.gate = steps.node.store.newest
        found, last = await steps.rows.page(steps.prefix, after=self.after)
        for key, _ in found:
            steps.rows.delete(key)
        return None if last is None else Continue(replace(self, after=last))
