"""Runs a turn of the history again, with other code, and changes nothing."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from perdure.actors.agents import logs, memory
from perdure.actors.agents.lifecycle import GetAgent
from perdure.actors.core.operation import Operation
from perdure.actors.core.steps import Step
from perdure.actors.history.reading import ReadScenes, Scene
from perdure.actors.history.records import HistoryEntry
from perdure.actors.history.views import MEMORY, view
from perdure.actors.limits import Enter, Leave
from perdure.actors.search.matches import SearchInTurn, SearchRows
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.commit import Commit
from perdure.actors.waits.records import FinishedPart
from perdure.api.history import decoded_entry
from perdure.api.turns.attempt import Attempt
from perdure.api.turns.behaviors import Behavior, by_kind
from perdure.api.turns.buffer import InPart, load_effect
from perdure.api.turns.failures import reason_of, traceback_of
from perdure.api.turns.parking import begin_next_part
from perdure.api.turns.places import Seat, current_seat
from perdure.api.turns.taking import behave
from perdure.api.turns.turn import Turn
from perdure.links.link import BlockingLink, Link, for_any_thread
from perdure.persist import keys
from perdure.persist.errors import Error
from perdure.persist.values.codec import encode
from perdure.persist.values.records import NULL, Encoded, Opaque

R = TypeVar("R")


class NotSaved(Error):
    """The replay has come to a step, a wait or a write of which the history has no outcome."""


async def replay(
    rt: Any, agent_name: str, seq: int, behavior: Any, *, steps: Mapping[str, Any] | None = None
) -> HistoryEntry:
    """Run the turn of that entry again, on the memory from before it and with its saved outcomes.

    Gives the entry that would have come of it, which is a failed one if the behavior raises. A step
    that was never saved is not run: it takes its value from `steps`, by name, or the replay raises.
    """
    handler = by_kind({"replayed": behavior})["replayed"]
    link = for_any_thread(rt._link) if isinstance(rt._link, BlockingLink) else rt._link
    stage = _Stage(link, agent_name, await link.call(ReadScenes(agent_name, seq)), steps or {})
    return await stage.play(replace(handler, version=1, migrate=None), handler.version, rt)


class _Stage:
    """Stands in for the agent. The turn's earlier parts run too, each on the rows that it had."""

    def __init__(
        self, link: Link, agent: str, scenes: list[Scene], steps: Mapping[str, Any]
    ) -> None:
        self._link = link
        self._agent = agent
        self._scenes = scenes
        self._steps = steps
        self._part = 0
        self._once = {k: step for scene in scenes for k, step in scene.entry.steps.items()}
        self._given: dict[str, Step] = {}
        self._last: Commit | None = None
        self._fault: NotSaved | None = None

    @property
    def _scene(self) -> Scene:
        return self._scenes[self._part]

    def _claimed(self) -> Claimed:
        entry = self._scene.entry
        return Claimed(
            lease="replay",
            lease_time=0,
            time_limit=0,
            agent=self._agent,
            kind="replayed",
            state_version=1,
            source=cast(Any, entry.source),
            id=entry.input_id or "",
            body=entry.body,
            sender=entry.sender,
            metadata=entry.metadata,
            attempt=entry.attempt,
            seed=entry.seed,
            type=entry.type,
            in_reply_to=entry.in_reply_to,
            topic=entry.topic,
            timer=entry.timer,
            effects={k: [*step.effects] for k, step in entry.steps.items() if step.effects},
            began=entry.began,
            part=self._part,
            parts=[FinishedPart(Opaque(NULL), entry.resumed)] * bool(self._part),
            park_after=10**12,
        )

    def _refuse(self, reason: str) -> NotSaved:
        self._fault = self._fault or NotSaved(reason)
        return self._fault

    def _stand_in(self, attempt: Attempt, name: str, identity: str) -> Encoded | None:
        if (step := self._once.get(identity)) is not None:
            if step.part > self._part and _has_waited(step):
                self._skip_to(step.part, attempt)
            return step.result
        if name in attempt.steps.frames:
            return None
        if name not in self._steps:
            raise self._refuse(f"the step {name!r} was never saved; give its value in steps=")
        self._given[name] = Step(
            len(self._once) + len(self._given), encode(self._steps[name]), name=name
        )
        return self._given[name].result

    def _skip_to(self, part: int, attempt: Attempt) -> None:
        """A saved step is not run, so the waits inside it are passed with it."""
        self._part, once = part, attempt.claimed.once
        self._given.clear()
        begin_next_part(attempt)
        attempt.claimed, attempt.part = replace(self._claimed(), once=once), part

    async def call(self, op: Operation[R]) -> R:
        rows, found = self._scene.rows, cast(Any, None)
        match op:
            case memory.Recall(key=key):
                found = {key: rows[row]} if (row := MEMORY + keys.escape(key)) in rows else {}
            case memory.ReadMemory():
                found = {
                    keys.unescape(r[len(MEMORY) :]): t
                    for r, t in rows.items()
                    if r.startswith(MEMORY)
                }
            case memory.ReadEvolution():
                found = rows.get("evolution", NULL)
            case logs.ReadExcerpt():
                found = _excerpt(rows, op)
            case SearchInTurn():
                kind = (await self._link.call(GetAgent(self._agent))).kind
                found = await self._link.call(SearchRows(op.search, op.unsaved, kind, rows))
            case Commit():
                found = self._go_on(op)
            case Enter() | Leave():
                found = True
            case _ if op.spec.name in ("emit", "release"):
                pass
            case _ if op.spec.writes:
                raise self._refuse(f"a replay cannot {op.spec.name}; do that inside a step")
            case _:
                found = await self._link.call(op)
        return cast(R, found)

    def _go_on(self, commit: Commit) -> Claimed | None:
        if self._part + 1 == len(self._scenes):
            self._last = commit
            return None
        then = self._scene.entry.waits
        if commit.wait is None or (commit.wait.kind, commit.wait.name) != then:
            raise self._refuse(f"the turn has waited for {then}, and this code does not")
        self._part += 1
        self._given.clear()
        return self._claimed()

    async def play(self, behavior: Behavior, version: int, rt: Any) -> HistoryEntry:
        deps = getattr(rt, "_inner", rt)._workers.deps
        attempt = Attempt(self, self._claimed(), deps, self._scenes[0].entry.version)
        attempt.stand_in, began = partial(self._stand_in, attempt), time.monotonic()
        entered = current_seat.set(
            Seat(turn := Turn(attempt), (), cast(Any, None), cast(Any, None))
        )
        outcome: dict[str, Any] = {}
        try:
            await behave(turn, behavior)
            if not attempt.is_parked:
                self._last = await attempt.finish()
        except Exception as error:
            outcome = {
                "outcome": "failed",
                "error": reason_of(error),
                "traceback": traceback_of(error),
            }
        finally:
            current_seat.reset(entered)
            attempt.is_over = True
        if self._fault is not None:
            raise self._fault
        scene, kind = self._scene, "waiting" if attempt.is_parked else "committed"
        reached = {k: step for k, step in scene.entry.steps.items() if attempt.steps.has_applied(k)}
        ending: dict[str, Any] = {"outcome": kind, "error": None, "traceback": None, **outcome}
        entry = replace(
            scene.entry,
            **ending,
            **_effects_of(None if outcome else self._last, scene, attempt.claimed.sender),
            version=version,
            duration=time.monotonic() - began,
            steps=reached | self._given,
            body_in=None,
            result_in=None,
            same=[],
        )
        return decoded_entry(view(self._agent, scene.seq, entry, {}))


def _has_waited(step: Step) -> bool:
    head = load_effect(step.effects[0]) if step.effects else None
    return isinstance(head, InPart) and head.has_waited


def _excerpt(rows: Mapping[str, Encoded], read: logs.ReadExcerpt) -> logs.Excerpt:
    length = int(rows.get(logs.length_key("", read.log), b"0"))
    first = max(
        int(rows.get(logs.start_key("", read.log), b"0")),
        0 if read.after is None else read.after + 1,
        0 if read.last is None else length - read.last,
    )
    found = (rows.get(logs.entry_key("", read.log, index)) for index in range(first, length))
    return logs.Excerpt([text for text in found if text is not None], length)


def _effects_of(commit: Commit | None, scene: Scene, sender: str | None) -> dict[str, Any]:
    """As the fields of an entry."""
    if commit is None:
        return {"now": {}, "was": {}, "gone": [], "sent": [], "result": NULL, "waits": None}
    now = {MEMORY + keys.escape(key): text for key, text in commit.remember.items()}
    gone = [MEMORY + keys.escape(key) for key in commit.forget]
    was = {
        row: [scene.rows[row]]
        for row in (*now, *gone)
        if scene.rows.get(row) not in (None, now.get(row))
    }
    now |= {logs.entry_key("", new.log, n): new.value for n, new in enumerate(commit.append)}
    sent: list[tuple[str, str | None, str]] = []
    for message in commit.send:
        is_published = message.to is None and message.topic is not None
        to = message.topic if is_published else message.to or sender
        sent += [("publication" if is_published else "message", to, f"msg_{message.token}")] * (
            to is not None
        )
    sent += [("task", task.to, f"task_{task.token}@{task.to}") for task in commit.assign]
    sent += [("signal", signal.to, signal.name) for signal in commit.signal]
    replies = [message.body for message in commit.send if message.is_reply]
    result = (
        replies[-1] if replies and commit.result == NULL != scene.entry.result else commit.result
    )
    fields = {
        "now": now,
        "was": was,
        "gone": gone,
        "sent": sent,
        "spent": commit.spent or scene.entry.spent,
    }
    if commit.wait is None:
        return fields | {"result": result, "waits": None}
    return fields | {"result": NULL, "waits": (commit.wait.kind, commit.wait.name)}
