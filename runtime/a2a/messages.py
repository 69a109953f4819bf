"""A2A's messages and parts, to and from bodies, results and decisions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from a2a.types import Message, Part, Role
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from perdure.actors.waits.records import Decision
from perdure.http.exchange import shaped
from perdure.persist.errors import Invalid
from perdure.persist.values import codec
from perdure.persist.values.records import Encoded
from perdure.values import as_text, untagged

MEDIA_TYPES = ("text/plain", "application/json")

_NESTING_MAX = 50
_YES = ("yes", "y", "ok", "approve", "approved")
_NO = ("no", "n", "deny", "denied", "reject", "rejected")
_HOW_TO_ANSWER = 'Answer "yes" to approve. Any other text is a refusal, and its reason.'


@dataclass(frozen=True)
class Answer:
    approved: bool
    note: str = ""
    value: Any = None
    # The approval that is meant. Without it, that is the open one.
    id: str | None = None


def plain_value(stored: bytes) -> Any:
    return untagged(codec.decode(stored))


def part_of(value: Any) -> Part:
    if isinstance(value, str):
        return Part(text=value.encode(errors="replace").decode())
    try:
        fields = {"data": value, "mediaType": "application/json"}
        return ParseDict(fields, Part(), max_recursion_depth=_NESTING_MAX)
    except (ParseError, ValueError, OverflowError):
        # Protobuf holds less than JSON does: no deep nesting, and no number beyond a float.
        return Part(text=json.dumps(value), media_type="application/json")


def _contents(message: Message) -> tuple[list[str], list[Any]]:
    """Its texts, and its data."""
    for part in message.parts:
        if (content := part.WhichOneof("content")) is None:
            raise Invalid("a part must have text or data")
        if content not in ("text", "data"):
            raise ContentTypeNotSupportedError("this agent takes text and data, and no files")
    texts = [part.text for part in message.parts if part.HasField("text")]
    data = [MessageToDict(part.data) for part in message.parts if part.HasField("data")]
    return texts, _with_integers(data)


def _with_integers(value: Any) -> Any:
    """Protobuf has made a float of each, and order 17.0 is not order 17."""
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_with_integers, value)]
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value) if is_whole else value


def body_of(message: Message) -> Any:
    texts, data = _contents(message)
    values = ["\n".join(texts), *data] if texts else data
    return values[0] if len(values) == 1 else values


def answer_of(message: Message) -> Answer:
    """Only a plain yes approves. Text is never the value, which code may take for a yes."""
    texts, data = _contents(message)
    text = "\n".join(texts)
    if not data:
        word = text.strip().rstrip(".!").lower()
        return Answer(word in _YES, "" if word in _YES + _NO else text)
    if len(data) > 1 or not isinstance(data[0], dict) or "approved" not in data[0]:
        raise Invalid('an answer is text, or one data part such as {"approved": true}')
    return shaped({"note": text} | data[0], Answer)


def question(approval_id: str, request: Any) -> Message:
    text = f"This needs approval: {as_text(request)}\n{_HOW_TO_ANSWER}"
    return from_agent(approval_id, [text, {"id": approval_id, "request": request}])


def decided(approval_id: str, decision: Decision[Encoded]) -> Message:
    """Whoever made it, and by whichever route."""
    data = {"id": approval_id, "approved": decision.approved, "by": decision.by}
    text = decision.note or ("yes" if decision.approved else "no")
    parts = map(part_of, (text, data | {"value": plain_value(decision.value)}))
    return Message(message_id=f"{approval_id}.decision", role=Role.ROLE_USER, parts=parts)


def from_agent(message_id: str, values: Sequence[Any]) -> Message:
    return Message(message_id=message_id, role=Role.ROLE_AGENT, parts=map(part_of, values))
