"""An agent's inputs and answers, as a conversation: from its history, open inputs and streams."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import orjson
from starlette.responses import RedirectResponse, Response

from perdure.actors.agents.inbox import Converse
from perdure.actors.agents.inspection import Inspection, ListOpenInputs, OpenInput
from perdure.actors.agents.logs import ReadLogPart
from perdure.actors.history.timeline import ReadTimeline
from perdure.actors.streams import StreamEvent
from perdure.actors.turns.streaming import PeekStreams, ReadStream
from perdure.console.agent_frame import of_an_agent
from perdure.console.request import ConsoleRequest, Handlers
from perdure.console.urls import url
from perdure.console.values import awaited, clip, literal, spoken
from perdure.persist.errors import Error, Invalid
from perdure.persist.values.codec import decode, plain
from perdure.persist.values.records import Encoded

ENTRIES = 25
SAID_CHARS_MAX = 20_000

_OPEN_MAX = 20
_NOTE_CHARS_MAX = 300
# So that a quick answer is on the next screen, even with no script.
_ANSWER_PATIENCE_S = 0.3
# A browser opens only six connections to a host.
_FOLLOWED_MAX = 2
# These come in fragments.
_FLOWING = ("text", "thinking")
_SPOKEN = ("text", "reply")

Event = StreamEvent[Encoded]


@dataclass(frozen=True)
class Piece:
    """Of an answer. Its style is `text`, `thinking`, `reply`, `result` or `note`."""

    style: str
    text: str


@dataclass(kw_only=True)
class Exchange:
    id: str
    sender: str | None = None
    # None if the history is off, and its turn is over.
    said: str | None = None
    at: float | None = None
    # Of its latest entry.
    seq: int | None = None
    result: Any = None
    error: str | None = None
    # While its turn is not over.
    open: OpenInput | None = None
    is_over: bool = False
    is_followed: bool = False
    pieces: list[Piece] = field(default_factory=list)


def _value(text: Encoded) -> Any:
    return decode(plain(text))


def _piece_of(event: Event) -> Piece | None:
    match event.kind, _value(event.value):
        case "data", str(text):
            return Piece("text", text)
        case "data", {"type": "thinking", "text": str(text)}:
            return Piece("thinking", text)
        case "data", {"type": "reply", "value": value}:
            return Piece("reply", spoken(value))
        case "data", {"type": "tool_call", "tool": tool, "arguments": arguments}:
            note = f"Calls {tool} with {spoken(arguments) or 'nothing'}"
        case "data", {"type": "tool_result", "tool": tool, "text": text}:
            note = f"{tool} gave: {text}"
        case "data", {"type": "tool_error", "tool": tool, "text": text}:
            note = f"{tool} failed: {text}"
        case "data", value:
            note = literal(value)
        case "waiting", {"kind": kind, "target": target}:
            note = f"Paused for {awaited(kind, target)}"
        case _:
            return None
    return Piece("note", clip(note, _NOTE_CHARS_MAX))


def _standing(events: Iterable[Event]) -> list[Event]:
    kept: list[Event] = []
    for event in events:
        if event.kind != "retract":
            kept.append(event)
            continue
        while kept and kept[-1].seq > int(event.value):
            kept.pop()
    return kept


def _finish(exchange: Exchange, events: list[Event]) -> None:
    runs: list[tuple[str, list[str]]] = []
    for piece in filter(None, map(_piece_of, _standing(events))):
        if not (runs and runs[-1][0] == piece.style and piece.style in _FLOWING):
            runs.append((piece.style, []))
        runs[-1][1].append(piece.text)
    if events and events[-1].kind == "end":
        end = _value(events[-1].value)
        exchange.open, exchange.is_over = None, True
        exchange.result, exchange.error = end["result"], end["error"]
    pieces: list[Piece] = []
    for style, texts in [*runs, ("result", [spoken(exchange.result)])]:
        text, told = "".join(texts), [each.text for each in pieces if each.style in _SPOKEN]
        # A reply or a result often repeats what was streamed.
        repeats = text.strip() in ("", "".join(told).strip(), *map(str.strip, told[-1:]))
        if not (repeats and style in ("reply", "result")):
            pieces.append(Piece(style, text))
    exchange.pieces = [replace(each, text=clip(each.text, SAID_CHARS_MAX)) for each in pieces]


def _said(body: Encoded) -> str:
    return clip(spoken(_value(body)), SAID_CHARS_MAX)


def _place(exchange: Exchange) -> tuple[bool, float]:
    """In the order of their turns, in which what is still queued comes last."""
    return exchange.open is not None and exchange.open.stage == "queued", exchange.at or 0


async def tab(request: ConsoleRequest, now: Inspection) -> dict[str, Any]:
    name, before, sent = now.info.name, request.number("before"), request.get("sent")
    # Before the history, so that a turn which ends in between is in both and not in neither.
    opened = await request.call(ListOpenInputs(name, _OPEN_MAX))
    state = [now.latest, *((each.id, each.stage) for each in opened)]
    mark = hashlib.sha256(orjson.dumps(state)).hexdigest()[:12]
    if request.is_refresh and request.get("mark") == mark:
        return {"mark": mark, "paged": None}
    found = await request.call(ReadTimeline(name, ENTRIES, before))
    exchanges: dict[str, Exchange] = {}
    for entry in (moment.entry for moment in reversed(found.moments)):
        if entry.input_id is not None and entry.source != "timer":
            first = Exchange(id=entry.input_id, sender=entry.sender, at=entry.at - entry.duration)
            each = exchanges.setdefault(entry.input_id, first)
            each.said = "(erased)" if entry.erased else _said(entry.body)
            each.seq, each.result, each.error = entry.seq, _value(entry.result), entry.error
            each.is_over = entry.outcome != "waiting"
    for item in opened:
        known = exchanges.get(item.id)
        if item.source == "timer" or (known and known.is_over and known.error is None):
            continue
        if known or before is None:
            each = exchanges.setdefault(item.id, Exchange(id=item.id, sender=item.sender))
            each.said, each.at = _said(item.body), each.at or item.began or item.at
            each.open, each.is_over, each.error = item, False, None
    if sent is not None and not now.latest:
        exchanges.setdefault(sent, Exchange(id=sent))
    shown = sorted(exchanges.values(), key=_place, reverse=True)
    streams = await request.call(PeekStreams(name, [each.id for each in shown]))
    for each in shown:
        _finish(each, streams.get(each.id, []))
    live = [each for each in shown if each.open and each.open.stage != "parked"]
    live.sort(key=lambda each: not (each.open and each.open.stage == "running"))
    for each in live[:_FOLLOWED_MAX]:
        each.is_followed = True
    log, _ = await request.call(ReadLogPart(name, "conversation", 0))
    paged = request.newest_first(shown, found.first, found.end, ENTRIES)
    return {"mark": mark, "paged": paged, "has_log": log.length > log.start}


async def send(request: ConsoleRequest) -> Response:
    request.require("converse")
    if not request.field("content").strip():
        raise Invalid("a blank message cannot be sent")
    name, sender = request["name"], request.session.caller.name
    sent = await request.call(Converse(name, request.value(), sender, request.once))
    # It is sent, whatever becomes of this.
    with suppress(Error):
        await request.call(ReadStream(name, sent, timeout=_ANSWER_PATIENCE_S))
    return RedirectResponse(url("/agent", name=name, tab="conversation", sent=sent), 303)


def _for_the_script(event: Event) -> bytes:
    if event.kind == "retract":
        return event.value
    piece = _piece_of(event)
    # A token may be half of a surrogate pair, which only the standard escapes can carry.
    return json.dumps(piece and vars(piece)).encode()


async def stream(request: ConsoleRequest) -> Response:
    request.require("read_stream")
    return await replace(request.streams, data_of=_for_the_script).respond(request.http)


HANDLERS: Handlers = {("GET", "/stream"): stream} | of_an_agent({("POST", "/agent/send"): send})
