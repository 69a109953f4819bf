"""pydantic-ai's messages and its tools' outcomes, as values that a step or a log can hold."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import ValidationError
from pydantic_ai import exceptions
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.run import PendingMessage
from pydantic_core import PydanticCustomError, to_jsonable_python

from perdure.adapters.classes import Classes
from perdure.adapters.durable.run import error_of
from perdure.adapters.pydantic_forms import Form
from perdure.api.turns.failures import final
from perdure.api.turns.saved_errors import save_error
from perdure.persist.errors import UnsupportedValue

# With these a tool tells the run how to go on, so they are its outcome and no failure of the step.
VERDICTS = (
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.ModelRetry,
    exceptions.ToolFailed,
    ValidationError,
)
LENIENT: dict[str, Any] = {"serialize_unknown": True, "bytes_mode": "base64"}

_SCALARS = (str, int, bool, type(None))
_FORM = Form("ModelMessage", ModelMessagesTypeAdapter, Classes())


def _is_json(value: Any) -> bool:
    if type(value) is list:
        return all(map(_is_json, value))
    if type(value) is dict:
        # With a kind, pydantic-ai may take it for a file.
        return "kind" not in value and all(type(k) is str and _is_json(v) for k, v in value.items())
    return type(value) in _SCALARS and (type(value) is not int or abs(value) < 2**63)


def dump_messages(messages: list[ModelMessage]) -> list[dict[str, Any]]:
    """In pydantic-ai's own form, with what that loses of a tool's result beside it."""
    try:
        # Not orjson, which would round an integer over 64 bits to a float.
        stored: list[dict[str, Any]] = json.loads(ModelMessagesTypeAdapter.dump_json(messages))
    except ValueError as error:
        raise final(UnsupportedValue(f"a message cannot be stored: {error}")) from error
    for message, plain in zip(messages, stored, strict=True):
        returned = (part for part in message.parts if type(part) is ToolReturnPart)
        if not all(_is_json(part.content) and _is_json(part.metadata) for part in returned):
            plain["exact"] = _FORM.dump(message, "a message").get("exact", [])
    return stored


def load_messages(stored: list[dict[str, Any]]) -> list[ModelMessage]:
    """An instance of a class that is gone comes back as the JSON that the model was shown."""
    messages = ModelMessagesTypeAdapter.validate_json(json.dumps([*map(_bare, stored)]))
    for index, message in enumerate(stored):
        if "exact" in message:
            try:
                messages[index] = _FORM.load({"json": _bare(message), **message}, "a message")
            except UnsupportedValue:
                continue
    return messages


def _bare(message: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in message.items() if k != "exact"} if "exact" in message else message


def load_response(stored: list[dict[str, Any]]) -> ModelResponse:
    [response] = load_messages(stored)
    assert isinstance(response, ModelResponse)
    return response


@dataclass
class Outcome:
    """Of one call of a tool."""

    result: Any = None
    raised: Exception | None = None
    enqueued: list[PendingMessage] = field(default_factory=list)

    def shown(self) -> Any:
        if self.raised is not None:
            return str(self.raised)
        value = self.result.return_value if isinstance(self.result, ToolReturn) else self.result
        return value if type(value) in _SCALARS else to_jsonable_python(value, **LENIENT)

    def dump(self, tool: str) -> dict[str, Any]:
        stored = self._dump_ending(tool)
        if self.enqueued:
            stored["enqueued"] = [
                [
                    dump_messages(each.messages),
                    each.priority,
                    each.enqueue_id,
                    each.placement,
                ]
                for each in self.enqueued
            ]
        return stored

    def _dump_ending(self, tool: str) -> dict[str, Any]:
        result, raised = self.result, self.raised
        if isinstance(raised, ValidationError):
            details = raised.errors(include_url=False, include_context=False)
            return {"invalid": [raised.title, to_jsonable_python(details, **LENIENT)]}
        if raised is not None:
            return {"raised": save_error(raised)}
        if _is_json(result):
            return {"result": result}
        if not isinstance(result, ToolReturn):
            return {"returned": dump_messages([ModelRequest([ToolReturnPart(tool, result)])])}
        part = ToolReturnPart(tool, result.return_value, metadata=result.metadata)
        content = [] if result.content is None else [UserPromptPart(result.content)]
        rest = {k: v for k, v in vars(result).items() if k not in _IN_PARTS and _is_json(v)}
        return {"returned": dump_messages([ModelRequest([part, *content])]), "tool_return": rest}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        outcome = cls(stored.get("result"))
        for messages, *rest in stored.get("enqueued", ()):
            outcome.enqueued.append(PendingMessage(load_messages(messages), *rest))
        if "raised" in stored:
            outcome.raised = error_of(stored["raised"])
        elif "invalid" in stored:
            outcome.raised = _invalid(*stored["invalid"])
        elif "returned" in stored:
            parts: Any = load_messages(stored["returned"])[0].parts
            outcome.result = parts[0].content
            if "tool_return" in stored:
                content = parts[1].content if parts[1:] else None
                outcome.result = ToolReturn(
                    parts[0].content, content=content, metadata=parts[0].metadata
                )
                vars(outcome.result).update(stored["tool_return"])
        return outcome


_IN_PARTS = ("return_value", "content", "metadata")


def _invalid(title: str, details: list[dict[str, Any]]) -> ValidationError:
    return ValidationError.from_exception_data(
        title,
        [
            {
                "type": PydanticCustomError(each["type"], "{said}", {"said": each["msg"]}),
                "loc": tuple(each["loc"]),
                "input": each["input"],
            }
            for each in details
        ],
    )
