"""Turns dal's version 1 snapshot into rows.

What perdure has a place for goes there. The rest of each record, unknown fields included, is kept
in that record's `metadata` under dal's own names.
"""

import datetime as dt
import json
import math
import sys
import time
from collections import defaultdict
from dataclasses import fields
from typing import Any, TypeVar, get_args

from perdure.actors.core.records import (
    Counters,
    Message,
    MessagePriority,
    Profile,
    Skill,
    Task,
    TaskPriority,
)
from perdure.actors.seed import Seed
from perdure.persist.errors import StoreDamaged, TooLarge
from perdure.persist.values.codec import encode, is_unicode
from perdure.persist.values.records import NULL, Encoded

T = TypeVar("T")

FINISHED_TASKS_LOG = "dal_finished_tasks"

_SCALARS = {"Int": int, "String": str, "Bool": bool}


def upgrade(text: bytes) -> tuple[dict[str, bytes], list[str]]:
    """Returns the rows and the warnings. Raises `StoreDamaged`, naming the faulty field."""
    try:
        return _Importer().read(json.loads(text))
    except (ValueError, OverflowError, RecursionError) as error:
        raise StoreDamaged(f"dal's snapshot cannot be read: {error}") from error


def _expect(value: Any, cls: type[T], where: str) -> T:
    if type(value) is not cls or (isinstance(value, str) and not is_unicode(value)):
        raise ValueError(f"{where} should be {cls.__name__}, not {value!r:.60}")
    if isinstance(value, dict) and not is_unicode("".join(value)):
        raise ValueError(f"a name in {where} is not Unicode text")
    return value


def _pair(value: Any, where: str) -> tuple[Any, Any]:
    if len(_expect(value, list, where)) != 2:
        raise ValueError(f"{where} should be a pair, not {value!r:.60}")
    return value[0], value[1]


class _Record:
    """One of dal's objects. What is not taken from it remains in `rest`."""

    def __init__(self, raw: Any, where: str) -> None:
        self.rest: dict[str, Any] = dict(_expect(raw, dict, where))
        self.where = where

    def take(self, name: str, cls: type[T]) -> T:
        if name not in self.rest:
            raise ValueError(f"{self.where} has no {name}")
        return _expect(self.rest.pop(name), cls, f"{self.where}.{name}")

    def take_count(self, name: str) -> int:
        if abs(count := self.take(name, int)) >= 2**63:
            raise ValueError(f"{self.where}.{name} is out of range")
        return count

    def take_optional(self, name: str, cls: type[T]) -> T | None:
        if self.rest.get(name) is None:
            self.rest.pop(name, None)
            return None
        return self.take(name, cls)

    def take_names(self, name: str) -> tuple[str, ...]:
        return tuple(_expect(item, str, f"{self.where}.{name}") for item in self.take(name, list))

    def take_choice(self, name: str, choices: Any, default: str) -> Any:
        """An unknown spelling reads as dal reads it, and stays in `rest`."""
        return self.rest.pop(name) if self.rest.get(name) in get_args(choices) else default

    def read_time(self, name: str, default: float) -> float:
        """The text stays in `rest`, since it is unchecked and finer than a float."""
        try:
            moment = dt.datetime.fromisoformat(self.rest[name])
            return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
        except (KeyError, TypeError, ValueError):
            return default


class _Importer:
    def __init__(self) -> None:
        self._now = time.time()
        self._seed = Seed(self._now)
        self._warnings: list[str] = []
        self._task_count = 0
        self._finished: defaultdict[str, list[Encoded]] = defaultdict(list)

    def read(self, raw: Any) -> tuple[dict[str, bytes], list[str]]:
        root = _Record(raw, "the snapshot")
        root.take("version", int)
        for name, context in root.take("agent_contexts", dict).items():
            self._agent(name, _Record(context, f"agent_contexts.{name}"))
        for field, add in (("task_queue", self._task), ("message_bus", self._message)):
            for index, entry in enumerate(root.take(field, list)):
                where = f"{field}[{index}]"
                name, item = _pair(entry, where)
                add(_expect(name, str, where), _Record(item, where))
        for name, data in root.take("evolution_store", dict).items():
            where = f"evolution_store.{name}"
            self._seed.evolution(name, self._encode(self._values(data, where), where))
        if (served := root.take_optional("serve_agent_id", str)) is not None:
            self._seed.served(served)
        for index, skill in enumerate(root.take_optional("registered_skills", list) or ()):
            self._skill(_Record(skill, f"registered_skills[{index}]"))
        for name, tasks in self._finished.items():
            self._seed.log(name, FINISHED_TASKS_LOG, tasks)
        self._warn_of_rest(root)
        return self._seed.rows(), self._warnings

    def _agent(self, name: str, context: _Record) -> None:
        config = _Record(context.take("config", dict), f"{context.where}.config")
        for key, value in context.take("memory", dict).items():
            where = f"{context.where}.memory.{key}"
            self._seed.memory(name, key, self._encode(self._value(value, where), where))
        for field, add in (("tasks", self._task), ("message_queue", self._message)):
            for index, item in enumerate(context.take(field, list)):
                add(name, _Record(item, f"{context.where}.{field}[{index}]"))
        metrics = _Record(context.take("performance_metrics", dict), f"{context.where}.metrics")
        counters = Counters(**{f.name: metrics.take_count(f.name) for f in fields(Counters)})
        created_at = context.read_time("created_at", self._now)
        last_active = context.read_time("last_active", created_at)
        profile = Profile(
            name=name,
            kind=config.take("agent_type", str),
            label=config.take("name", str),
            role=config.take("role", str),
            skills=config.take_names("skills"),
            status=context.take("status", str),
            created_at=created_at,
            metadata=self._encode(
                context.rest | {"config": self._rest(config), "performance_metrics": metrics.rest},
                context.where,
            ),
        )
        self._seed.agent(profile, counters, last_active)

    def _message(self, to: str, record: _Record) -> None:
        where = f"{record.where}.content"
        message = Message(
            id=record.take("message_id", str),
            body=self._encode(self._value(record.rest.pop("content", None), where), where),
            sender=record.take("sender_id", str),
            type=record.take("message_type", str),
            priority=record.take_choice("priority", MessagePriority, "normal"),
            sent_at=record.read_time("timestamp", self._now),
            metadata=self._encode(record.rest, record.where),
        )
        self._seed.message(to, message)

    def _task(self, to: str, record: _Record) -> None:
        if record.rest.get("status") in ("completed", "failed", "cancelled"):
            # In the queue it would run again, and among the results it would expire.
            self._finished[to].append(self._encode(self._rest(record), record.where))
            self._warnings.append(
                f"{record.where} is finished, and is in the log {FINISHED_TASKS_LOG} of {to}"
            )
            return
        self._task_count += 1
        ref = f"task_{self._task_count:020x}@{to}"
        task = Task(
            id=record.take("task_id", str),
            ref=ref,
            queue=to,
            body=self._encode(record.take("description", str), record.where),
            priority=record.take_choice("priority", TaskPriority, "medium"),
            assigned_at=record.read_time("assigned_at", self._now),
            result=NULL,
            metadata=self._encode(self._rest(record), record.where),
        )
        self._seed.task(task)

    def _skill(self, record: _Record) -> None:
        self._seed.skill(
            Skill(
                name=record.take("name", str),
                description=record.take("description", str),
                category=record.take_optional("category", str),
                tools=record.take_names("tools"),
            )
        )
        self._warn_of_rest(record)

    def _warn_of_rest(self, record: _Record) -> None:
        if record.rest:
            names = ", ".join(record.rest)
            self._warnings.append(f"unknown fields of {record.where} stay in the .v1 copy: {names}")

    def _rest(self, record: _Record) -> dict[str, Any]:
        metadata = self._values(record.rest.get("metadata", {}), f"{record.where}.metadata")
        return record.rest | {"metadata": metadata}

    def _encode(self, value: Any, where: str) -> Encoded:
        # dal had no limits, and what it stored must not be refused now.
        try:
            return encode(value, bytes_max=sys.maxsize)
        except TooLarge:
            self._warnings.append(f"{where} is nested too deeply, and is kept as JSON text")
            return encode(json.dumps(value, default=sorted), bytes_max=sys.maxsize)

    def _values(self, raw: Any, where: str) -> dict[str, Any]:
        return {k: self._value(v, f"{where}.{k}") for k, v in _expect(raw, dict, where).items()}

    def _value(self, raw: Any, where: str) -> Any:
        if raw in ("Null", {"Null": None}):
            return None
        if type(raw) is not dict or len(raw) != 1:
            raise ValueError(f"{where} is not one of dal's values: {raw!r:.60}")
        [(variant, content)] = raw.items()
        match variant:
            case "Int" | "String" | "Bool":
                return _expect(content, _SCALARS[variant], where)
            case "Float" if content is None:
                self._warnings.append(f"{where} was NaN or infinite in dal, and is NaN now")
                return math.nan
            case "Float":
                return float(content) if type(content) is int else _expect(content, float, where)
            case "List" | "Array":
                items = enumerate(_expect(content, list, where))
                return [self._value(item, f"{where}[{index}]") for index, item in items]
            case "Map":
                return self._values(content, where)
            case "Set":
                return {_expect(item, str, where) for item in _expect(content, list, where)}
            case "Option":
                return None if content is None else self._value(content, where)
            case "Result":
                ok, err = _pair(content, where)
                return {"ok": self._value(ok, where), "err": self._value(err, where)}
            case "Struct":
                name, members = _pair(content, where)
                values = self._values(members, where)
                key = "_type"
                while key in values:
                    key = "_" + key
                return values | {key: _expect(name, str, where)}
            case "Closure":
                return f"<closure {_expect(content, str, where)}>"
        raise ValueError(f"{where} has the unknown variant {variant!r}")
