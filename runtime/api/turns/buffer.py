"""A turn's effects, in order, until they are folded into its commit."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from perdure.actors.agents.schedules import NewTimer
from perdure.actors.core.records import Ref
from perdure.actors.kb.records import Edit
from perdure.actors.search.matches import Unsaved
from perdure.actors.turns.effects import (
    NewAgent,
    NewEntry,
    NewEvolution,
    NewMessage,
    NewSignal,
    NewTask,
    NewTrim,
)
from perdure.persist.values import records
from perdure.persist.values.records import Encoded, Opaque


@dataclass(slots=True)
class Remembered:
    key: str
    value: Encoded


@dataclass
class Forgotten:
    key: str


@dataclass
class CancelledTimer:
    name: str


@dataclass
class CancelledTask:
    ref: Ref


@dataclass
class NewResult:
    value: Encoded


@dataclass
class Emitted:
    value: Encoded


@dataclass
class NewEdit:
    kb: str
    edit: Edit


@dataclass
class InnerStep:
    """Where a step has called another."""

    identity: str


@dataclass
class InPart:
    """Heads the effects of a step that was saved after a wait."""

    number: int
    # Whether a wait was inside it.
    has_waited: bool = False


@dataclass
class Recalled:
    """Digests of what a step has read, which an attempt that is given its result then knows too."""

    keys: dict[str, str | None] = field(default_factory=dict)
    saw_all: bool = False
    evolution: str | None = None


# Saved steps hold their effects under these names, which are thus part of the store's format.
_EFFECTS: dict[str, type] = {
    "remember": Remembered,
    "forget": Forgotten,
    "append": NewEntry,
    "trim": NewTrim,
    "evolve": NewEvolution,
    "set_timer": NewTimer,
    "cancel_timer": CancelledTimer,
    "send": NewMessage,
    "assign": NewTask,
    "signal": NewSignal,
    "spawn": NewAgent,
    "cancel": CancelledTask,
    "part": InPart,
    "emit": Emitted,
    "result": NewResult,
    "edit": NewEdit,
    "step": InnerStep,
    "recalled": Recalled,
}
_NAMES = {cls: name for name, cls in _EFFECTS.items()}


def signature_of(effect: Any) -> str:
    """Its kind and its target, which no later code may change in a finished part."""
    if isinstance(effect, NewMessage) and effect.to is None:
        return "reply" if effect.topic is None else f"publish {effect.topic!r}"
    for target in ("to", "key", "log", "agent", "kb", "ref", "name"):
        if hasattr(effect, target):
            signal = f" {effect.name!r}" if isinstance(effect, NewSignal) else ""
            return f"{_NAMES[type(effect)]} {getattr(effect, target)!r}{signal}"
    return _NAMES[type(effect)]


def dump_effect(effect: object) -> Opaque:
    return Opaque(records.dump((_NAMES[type(effect)], effect)))


def load_effect(text: bytes) -> Any:
    name, fields = orjson.loads(text)
    return records.structure(fields, _EFFECTS[name])


class Buffer:
    """Each attribute is the outcome of the effects so far, in the form that reads need."""

    def __init__(self) -> None:
        self.effects: list[Any] = []
        # None stands for a key that is forgotten, and for a timer that is cancelled.
        self.memory: dict[str, Encoded | None] = {}
        self.timers: dict[str, NewTimer | None] = {}
        self.entries: list[NewEntry] = []
        # How many entries each trimmed log keeps, counting those appended since.
        self.kept: dict[str, int] = {}
        self.messages: list[NewMessage] = []
        self.tasks: list[NewTask] = []
        # The rest, by the name of their argument in a commit.
        self.others: dict[str, list[Any]] = {}
        self.evolution: NewEvolution | None = None
        self.result: Encoded | None = None

    def add(self, effect: Any) -> None:
        self.effects.append(effect)
        match effect:
            case Remembered():
                self.memory[effect.key] = effect.value
            case NewMessage():
                self.messages.append(effect)
            case NewEntry():
                self.entries.append(effect)
                if effect.log in self.kept:
                    self.kept[effect.log] += 1
            case NewTask():
                self.tasks.append(effect)
            case NewResult():
                self.result = effect.value
            case Forgotten():
                self.memory[effect.key] = None
            case NewTimer():
                is_new = self.timers.get(effect.name, effect) is None
                self.timers[effect.name] = replace(effect, keep=False) if is_new else effect
            case CancelledTimer():
                self.timers[effect.name] = None
            case NewTrim():
                self.kept[effect.log] = min(effect.keep, self.kept.get(effect.log, effect.keep))
            case NewEvolution():
                self.evolution = effect
            case CancelledTask():
                self.others.setdefault("cancel", []).append(effect.ref)
            case NewSignal() | NewAgent():
                self.others.setdefault(_NAMES[type(effect)], []).append(effect)

    @property
    def has_result(self) -> bool:
        return self.result is not None or any(message.is_reply for message in self.messages)

    def extend(self, effects: Iterable[Any]) -> None:
        for effect in effects:
            self.add(effect)

    def unsaved(self) -> Unsaved:
        return Unsaved(
            {key: text for key, text in self.memory.items() if text is not None},
            [key for key, text in self.memory.items() if text is None],
            list(self.entries),
            [NewTrim(log, keep) for log, keep in self.kept.items()],
        )

    def as_arguments(self) -> dict[str, Any]:
        """Of a commit. What is empty is left out."""
        memory, timers = self.memory, self.timers
        arguments: dict[str, Any] = {"remember": memory, "send": self.messages, **self.others}
        if None in memory.values():
            arguments["remember"] = {key: text for key, text in memory.items() if text is not None}
            arguments["forget"] = [key for key, text in memory.items() if text is None]
        if timers:
            arguments["set_timers"] = [timer for timer in timers.values() if timer]
            arguments["cancel_timers"] = [name for name, timer in timers.items() if not timer]
        if self.kept:
            arguments["trim"] = [NewTrim(log, keep) for log, keep in self.kept.items()]
        if self.result is not None:
            arguments["result"] = self.result
        if self.entries or self.tasks or self.evolution:
            arguments |= {"append": self.entries, "assign": self.tasks, "evolve": self.evolution}
        return arguments
