"""How agents' values, and what they wait for, are put to people."""

import datetime as dt
import json
from typing import Any

import orjson

from perdure.persist.values.codec import decode, plain
from perdure.values import answer_text

PREVIEW_CHARS = 2000

_LINE_CHARS = 72
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}"}
_WAITS = {
    "sleep": "a later time",
    "ask": "an answer from {}",
    "result": "a task's result",
    "gather": "the results of its tasks",
    "first": "the first result of its tasks",
    "signal": "the signal {}",
    "approval": "an approval",
}


def clip(text: str, chars_max: int | None = PREVIEW_CHARS) -> str:
    return (
        text if chars_max is None or len(text) <= chars_max else text[:chars_max] + "… (cut short)"
    )


def text_of(encoded: bytes) -> str:
    """Text as it is, and any other value as JSON in the store's tagged form."""
    value = orjson.loads(plain(encoded))
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _enclosed(brackets: str, items: list[str]) -> str:
    if len(line := ", ".join(items)) <= _LINE_CHARS and "\n" not in line:
        return brackets[0] + line + brackets[1]
    body = ",\n".join(items).replace("\n", "\n  ")
    return f"{brackets[0]}\n  {body}\n{brackets[1]}"


def literal(value: Any) -> str:
    """As JSON, with what JSON lacks spelt the way Python would."""
    match value:
        case dict():
            return _enclosed("{}", [f"{literal(k)}: {literal(v)}" for k, v in value.items()])
        case set() | frozenset() if not value:
            return "set()"
        case list() | tuple() | set() | frozenset():
            return _enclosed(_BRACKETS[type(value)], [*map(literal, value)])
        case int() if value.bit_length() > 2000:
            return hex(value)
        case None | str() | int() | float():
            return json.dumps(value, ensure_ascii=False)
        case bytes():
            return repr(value)
    shown = value.isoformat() if isinstance(value, dt.date | dt.time) else value
    return f"{type(value).__name__}({shown})"


def preview(encoded: bytes, chars_max: int | None = PREVIEW_CHARS) -> str:
    """Text is in quotes, so that 5 and "5" differ, but keeps its lines and needs no escapes."""
    encoded = plain(encoded)
    # A list may hold many values of megabytes each, which are not worth parsing.
    if chars_max is not None and len(encoded) > 16 * chars_max:
        return clip(encoded[: 16 * chars_max].decode(errors="ignore"), chars_max)
    value = decode(encoded)
    return clip(f'"{value}"' if isinstance(value, str) else literal(value), chars_max)


def spoken(value: Any) -> str:
    """What a message or a result says in a conversation."""
    is_prose = isinstance(value, str | None) or (isinstance(value, dict) and "final_text" in value)
    return answer_text(value) if is_prose else literal(value)


def verdict(decision: bytes) -> str:
    """The outcome of a wait for an approval."""
    match decode(plain(decision)):
        case {"approved": approved, "by": by, "note": note, "value": value}:
            words = f"{'approved' if approved else 'rejected'} by {by or 'someone'}"
            details = [f'"{note}"'] * bool(note) + [literal(value)] * (value is not None)
            return ": ".join([words, *details])
    return ""


def awaited(kind: str, target: str | None) -> str:
    return _WAITS[kind].format(target)
