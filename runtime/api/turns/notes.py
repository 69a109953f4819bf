"""What a part of a turn has read and done, as it is stored with its wait.

Each note has an owner: the step whose function made the call, or "" for the behavior itself.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from perdure.actors.core.operation import Operation
from perdure.api.turns.saved_errors import SavedError
from perdure.persist.values import records
from perdure.persist.values.records import Opaque

# These differ between attempts, and say nothing of what was asked.
_INCIDENTAL = ("lease", "trace", "idempotency_key")


@dataclass(frozen=True)
class Act:
    """An effect, or the call of a step."""

    owner: str
    what: str
    # Of the message or task that it made.
    token: str | None = None
    # False if its owner was ended part way, and so may get less far another time.
    is_required: bool = True


@dataclass(frozen=True)
class Reading:
    owner: str
    what: str
    # An index into the part's texts, unless it raised.
    text: int | None = None
    error: SavedError | None = None


@dataclass(frozen=True)
class Failure:
    """The call of a step that gave no result."""

    owner: str
    step: str
    # None if it was cancelled.
    error: SavedError | None


@dataclass(frozen=True)
class WaitNote:
    kind: str
    name: str
    # The steps that it is inside.
    within: list[str]
    # Of an approval's request or the tasks' ids, with the start of that for a person to read.
    digest: str | None = None
    shown: str = ""

    def __str__(self) -> str:
        return f"the wait {self.name!r}" + f" for {self.shown}" * bool(self.shown)


@dataclass
class Notes:
    """The names of its fields are part of the store's format."""

    wait: WaitNote
    version: int
    acts: list[Act] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    texts: list[Opaque] = field(default_factory=list)
    assigned: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    # A digest of what the turn knows to be under each key, and of its evolution data.
    seen: dict[str, str | None] = field(default_factory=dict)
    saw_all: bool = False
    evolution: str | None = None


def owner_of(caller: str, identity: str, failures: int) -> str:
    """Each run of a step is another owner: for another caller, or after this one's has failed."""
    mark = caller and "." + hashlib.sha256(caller.encode()).hexdigest()[:12]
    return f"{failures}{mark}:{identity}"


def question_of(asked: str | Operation[Any]) -> str:
    if isinstance(asked, str):
        return asked
    if asked.spec.writes:
        return f"{asked.spec.name} {getattr(asked, 'project', '')!r} {getattr(asked, 'path', '')!r}"
    # Defaults are left out, so that a later release may add an argument.
    given = {
        name: value
        for name, value in vars(asked).items()
        if name not in _INCIDENTAL and value != getattr(type(asked), name, ...)
    }
    return f"{asked.spec.name} {hashlib.sha256(records.dump_arguments(given)).hexdigest()[:20]}"
