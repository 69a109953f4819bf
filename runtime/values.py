"""Users' values on the caller's side of the link: decoded, or shown as plain JSON or text."""

import base64
import datetime as dt
import json
import math
from collections import deque
from dataclasses import replace
from typing import Any

from perdure.persist.values.codec import decode


def decoded(record: Any) -> Any:
    values = {name: decode(text) for name, text in vars(record).items() if type(text) is bytes}
    return replace(record, **values)


def answer_text(result: Any) -> str:
    """What a turn's result says to a person."""
    return "" if (said := what_it_says(result)) is None else as_text(said)


def what_it_says(result: Any) -> Any:
    """The model agent's result has its text under `final_text`."""
    return result.get("final_text", result) if isinstance(result, dict) else result


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(untagged(value), ensure_ascii=False)


def untagged(value: Any) -> Any:
    """A value as plain JSON, the way dal shows one. It loses what JSON lacks."""
    match value:
        case float():
            return value if math.isfinite(value) else 0
        case int() if value.bit_length() > 2000:
            return hex(value)
        case None | str() | int():
            return value
        case dict():
            return {as_text(key): untagged(item) for key, item in value.items()}
        case list() | tuple() | deque():
            return [untagged(item) for item in value]
        case set() | frozenset():
            return sorted(map(untagged, value), key=str)
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case dt.date() | dt.time():
            return value.isoformat()
    return str(value)
