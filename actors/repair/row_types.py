"""Which record each key holds."""

import re
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfoNotFoundError

import orjson

from perdure.actors.agents.state import AgentState
from perdure.actors.core.dead_letters import Bury, Tally
from perdure.actors.core.letter_crashes import Tries
from perdure.actors.core.lines import Ends
from perdure.actors.core.receipts import Receipt
from perdure.actors.core.records import Message, Profile, Skill, Task, Timer
from perdure.actors.core.retention import Kept, Place, Span
from perdure.actors.core.steps import Step
from perdure.actors.history.records import Amounts, Stored
from perdure.actors.indexes.kept import KeptVectors
from perdure.actors.kb import base, history, mounts
from perdure.actors.kb.records import Snapshot
from perdure.actors.limits import Grant, Limit
from perdure.actors.pages import layout
from perdure.actors.pages.records import Audit, Change, Entry
from perdure.actors.pages.records import Child as PageChild
from perdure.actors.queues.task_queue import QueueState, Slot
from perdure.actors.registry.sign_ins import SignIn
from perdure.actors.registry.tokens import Token
from perdure.actors.scheduling.hints import AgentHint, QueueHint
from perdure.actors.streams import Head
from perdure.actors.structures.checkpoints_layout import Tombstone
from perdure.actors.waits import signals
from perdure.actors.waits.approvals import OpenApproval
from perdure.actors.waits.parked import Child, Parked
from perdure.actors.waits.records import Outcome, WaitOutcome
from perdure.persist.errors import TooLarge
from perdure.persist.values import codec, records
from perdure.persist.values.records import Encoded, Opaque
from perdure.persist.values.structuring import explain, strict_converter

SINGLETONS = ("dead-letters", "host", "kinds", "mounts", "skills", "sweeper", "tokens")
_OWNERS = (*SINGLETONS, "agent/*", "kb/*", "pages/*", "queue/*", "topic/*")
RETAINED: dict[str, Any] = {
    "agent/*/commit": Encoded,
    "agent/*/outcome": Outcome,
    "agent/*/decision": Encoded,
    "ledger/*/total": Amounts,
    "queue/*/result": Task[Encoded],
    **{f"{owner}/receipt": Receipt for owner in _OWNERS},
}
_LINES: dict[str, Any] = {"signals": signals.Kept, "signals-named/*": int, "signal-waiters/*": str}

# `*` is a segment, `**` any number of them, and `#` a counter.
_SHAPES: dict[str, Any] = {
    "agents/*": Profile[Encoded],
    "agent-states/*": AgentState,
    "agent/*/memory/*": Encoded,
    "agent/*/evolution": Encoded,
    "agent/*/log/*/#": Encoded,
    "agent/*/log-length/*": int,
    "agent/*/log-start/*": int,
    "agent/*/vectors/memory/*": KeptVectors,
    "agent/*/vectors/log/*/#": KeptVectors,
    "agent/*/inbox/#": Message[Encoded],
    "agent/*/timer/*": Timer[Encoded],
    "agent/*/input": Message[Encoded] | Task[Encoded],
    "agent/*/parked-input/*": Message[Encoded] | Task[Encoded],
    "agent/*/due/*/*": float,
    "agent/*/child/*/*": Child,
    "agent/*/awaited-children/*": list[str],
    **{f"agent/*/{line}/ends": Ends for line in _LINES},
    **{f"agent/*/{line}/item/#": shape for line, shape in _LINES.items()},
    "agent/*/history/#": Stored,
    "agent/*/history-index/#": list[str],
    "agent/*/forked": str,
    "parked/*/*": Parked,
    "approvals/*/*": OpenApproval,
    "failures/#/*/#": str,
    "spent/*": Amounts,
    "limits/*": Limit,
    "limit/*/grant/*": Grant,
    "stream/*/of/*/head": Head,
    "stream/*/of/*/events/#": list[tuple[str, list[Encoded]]],
    "stream/*/of/*/value/#": Encoded,
    "steps/*/part/#": Opaque,
    "steps/*/outcome/#": WaitOutcome | None,
    "wake/at/#/*": AgentHint,
    "agent/*/once/*": Encoded,
    "agent/*/awaited/*": Any,
    "deleted-threads/*": Tombstone,
    "wake/agent/*": AgentHint,
    "wake/queue/*": QueueHint,
    "kinds/*": int,
    "declared-kinds/*": int,
    "steps/*/step/*": Step,
    "topic/*/subscriber/*": Any,
    "queue-states/*": QueueState,
    "queue/*/member/*": str,
    "queue/*/task/*": Task[Encoded],
    "queue/*/slot/#": Slot,
    "task-ids/*/*": Any,
    **{f"{series}/*": Kept for series in RETAINED},
    **{f"{series}-order/#": Place for series in RETAINED},
    "shelves/*/*/*": Span,
    "sweeper/last": float,
    # The bus makes a dead letter of one that it cannot read.
    "letter/#": Any,
    "letter/#/#/**": Any,
    "job/*/*": Any,
    "letter-crashes/*": Tries,
    "dead-letters/item/#": Bury,
    "dead-letters/id/*/#": Any,
    "dead-letters/tally": Tally,
    "kb-states/*": base.State,
    "kb/*/clause/#": base.Stored,
    "kb/*/log/#": history.Logged,
    "kb/*/snapshot/*": Snapshot,
    "kb/*/saved/*/#": list[base.Stored],
    "projects/*": layout.State,
    "page-audits/*/record/#": Audit,
    "page-audits/*/count": int,
    "pages/*/page/**": Entry,
    "pages/*/vectors/page/**": KeptVectors,
    "pages/*/child/*/*": PageChild,
    "pages/*/deleted/*": Change,
    "pages/*/content/*": str,
    "pages/*/holders/*": layout.Holders,
    "pages/*/kept/*/*": int,
    "pages/*/log/#": Change,
    "pages/*/history/*/#": Change,
    "pages/*/track/*": layout.Track,
    "pages/*/link/*/*": str,
    "mounts/memory/*": mounts.Mount,
    "mounts/file/*/*": mounts.FileNote,
    "skills/skill/*": Skill,
    "tokens/sha256/*": Token,
    "tokens/sign-in/*": SignIn,
    "host/served": str,
}


def as_regex(pattern: str) -> str:
    parts = {"*": "[^/]*", "**": ".*", "#": "[0-9]{15}"}
    return "/".join(parts.get(part, part) for part in pattern.split("/"))


_ANY_SHAPE = re.compile("|".join(f"({as_regex(pattern)})" for pattern in _SHAPES))
_TYPES = list(_SHAPES.values())


def _encoded(parsed: Any, _: Any) -> Encoded:
    text = records.dump(parsed)
    # A record's own levels may take a value past the limit, and a zone may be known elsewhere.
    with suppress(TooLarge, ZoneInfoNotFoundError):
        codec.decode(text)
    return text


def _clause(parsed: Any, _: Any) -> base.Stored:
    match parsed:
        case str() | [str(), str()]:
            return parsed if isinstance(parsed, str) else list(parsed)
    raise ValueError("expected a clause's text")


def _input(parsed: Any, _: Any) -> Any:
    return _converter.structure(parsed, Task[Encoded] if "ref" in parsed else Message[Encoded])


_converter = strict_converter()
_converter.register_structure_hook_func(lambda t: t is Encoded, _encoded)
_converter.register_structure_hook_func(lambda t: t is Opaque, lambda raw, _: records.dump(raw))
_converter.register_structure_hook_func(lambda t: t == base.Stored, _clause)
_converter.register_structure_hook_func(lambda t: t == _SHAPES["agent/*/input"], _input)


def shape_of(key: str) -> Any:
    """None if no actor has such a row."""
    found = _ANY_SHAPE.fullmatch(key)
    return _TYPES[found.lastindex - 1] if found and found.lastindex else None


def read_as(text: bytes, shape: Any) -> Any:
    """Stricter than an actor's own reading, which would take 7 for "7". Raises `ValueError`."""
    try:
        return _converter.structure(orjson.loads(text), shape)
    except Exception as error:
        raise ValueError(explain(error, root="row")) from None


def check_row(key: str, text: bytes) -> None:
    """Raises `ValueError` if the row's owner could not use it."""
    if shape := shape_of(key):
        read_as(text, shape)
