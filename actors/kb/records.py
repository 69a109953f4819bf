"""What goes into a knowledge base, and what comes out."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from perdure.persist.values.records import NULL, Encoded

DEFAULT = "default"

PROGRAM_CHARS_MAX = 16 * 1024 * 1024
Program = Annotated[str, PROGRAM_CHARS_MAX]

# How terms are written. For the term f('b c', [1, 2], 5 > 3):
#   source   f('b c', [1, 2], 5>3)        prefix   f('b c', [1, 2], >(5, 3))
#   compact  f('b c',[1,2],5>3)           bare     f(b c,[1,2],5>3)
Notation = Literal["source", "compact", "prefix", "bare"]


@dataclass(frozen=True)
class Edit:
    """One step of a change.

    add          the clauses and directives of `text`; `name` is the source of its facts
    load         the same, in place of what was loaded from the file `name` before
    remove       the first clause that unifies with each one of `text`
    remove_all   every clause whose head unifies with `text`
    upsert       the fact `text`, in place of all with its name, arity and first argument
    assume       the fact `text`, under the assumption `name`
    withdraw     the assumptions that match `name`, and the facts that only they supported
    clear        every clause; declarations stay
    """

    action: Literal["add", "load", "remove", "remove_all", "upsert", "assume", "withdraw", "clear"]
    text: Program = ""
    name: str | None = None
    # By name, values for variables of `text`.
    bindings: Encoded = NULL
    # What `text` may be. A clause is one fact or rule.
    shape: Literal["program", "clause", "fact"] = "program"
    # Whether it is an error if nothing matches.
    required: bool = False
    # For withdraw: whether * and ? in `name` are wildcards.
    pattern: bool = False


@dataclass(frozen=True)
class Edited:
    """How many clauses or assumptions an edit added or removed, or why it was skipped."""

    count: int = 0
    # The facts that went with withdrawn assumptions.
    facts: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Answers:
    """A list with an object for each answer. With a `cursor`, there may be more."""

    answers: Encoded
    cursor: str | None = None


@dataclass(frozen=True)
class Step:
    """A line of a proof. Those that follow with a greater depth are its reasons."""

    depth: int
    goal: str
    # Whether its reasons are left out, at the greatest depth that was asked for.
    truncated: bool = False


@dataclass(frozen=True)
class Belief:
    """`status` is "in" while an assumption justifies the fact."""

    status: Literal["in", "out"]
    justifications: list[str]
    source: str | None


@dataclass(frozen=True)
class Predicate:
    name: str
    arity: int
    facts: int
    rules: int
    samples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Snapshot:
    name: str
    saved_at: float
    clauses: int


@dataclass(frozen=True)
class Caller:
    """A rule that calls a predicate. A `qualifier` is the `other` of a call to `other:goal`."""

    head: str
    body: str
    qualifier: str | None = None


@dataclass(frozen=True)
class References:
    facts: int
    callers: list[Caller]
    # Pairs of an assumption and a fact of the predicate that it justifies.
    assumed: list[list[str]]


@dataclass(frozen=True)
class Rewrite:
    head: str
    old_body: str
    new_body: str


@dataclass(frozen=True)
class Renamed:
    """`arity` is null if none was given and the predicate has no clauses."""

    arity: int | None
    facts: int
    rules: int
    assumptions: int
    rewritten: list[Rewrite]
