"""What a knowledge base's answers are made of, beside text, numbers and lists."""

from dataclasses import dataclass
from typing import Any

from perdure.actors.kb.records import Step
from perdure.persist.values.codec import decode
from perdure.persist.values.records import Encoded


@dataclass(frozen=True)
class Term:
    """A compound term. `a-1` is `Term("-", ("a", 1))`."""

    functor: str
    args: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.args, list):
            object.__setattr__(self, "args", tuple(self.args))


@dataclass(frozen=True)
class Variable:
    """A variable that an answer leaves unbound, with the goals that still constrain it."""

    name: str
    constraints: tuple[str, ...] = ()


@dataclass(frozen=True)
class Proof:
    """A goal, and the goals of the rule that proved it. A fact has none."""

    goal: str
    children: list["Proof"]
    truncated: bool = False


def answers_of(encoded: Encoded) -> list[dict[str, Any]]:
    answers: list[dict[str, Any]] = decode(encoded)
    if encoded.count(b"{") > len(answers):
        return [{name: _typed(value) for name, value in answer.items()} for answer in answers]
    return answers


def _typed(value: Any) -> Any:
    match value:
        case list():
            return [*map(_typed, value)]
        case {"functor": functor, "args": args}:
            return Term(functor, tuple(map(_typed, args)))
        case {"variable": name, "constraints": constraints}:
            return Variable(name, tuple(constraints))
    return value


def proof_of(steps: list[Step]) -> Proof | None:
    path: list[Proof] = []
    for step in steps:
        path[step.depth :] = [Proof(step.goal, [], step.truncated)]
        if step.depth:
            path[-2].children.append(path[-1])
    return path[0] if path else None
