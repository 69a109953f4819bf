"""What all the tools share: checked arguments, timed replies, and the form of a failure."""

import inspect
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ConfigDict, ValidationError, create_model

from perdure.actors.core.operation import Role
from perdure.mcp.tools import Connection, Reply, Tool
from perdure.persist.errors import Error, PrologError

TEXT_CHARS_MAX = 5000

# From the knowledge base's kinds of error to those that clients know. The rest are "unknown".
_KINDS = {
    "empty": "syntax_error",
    "existence_error": "existence_error",
    "instantiation_error": "instantiation_error",
    "no_match": "existence_error",
    "permission_error": "permission_error",
    "syntax_error": "syntax_error",
    "timeout": "timeout",
    "unsafe_goal": "unsafe_goal",
    "wrong_shape": "syntax_error",
}


class Refusal(Error):
    """A tool's failure, with the fields that it adds to `structuredContent`."""

    def __init__(self, message: str, *, prefix: str = "Error: ", **fields: Any) -> None:
        super().__init__(message)
        self.prefix = prefix
        self.fields = fields


@dataclass
class Call:
    connection: Connection
    started: float = field(default_factory=time.monotonic)

    def elapsed_ms(self) -> int:
        return round((time.monotonic() - self.started) * 1000)

    def reply(self, text: str, *, is_error: bool = False, **fields: Any) -> Reply:
        ms = self.elapsed_ms()
        return Reply(
            [f"{text}\nProcessing time: {ms}ms"], is_error, fields | {"processing_time_ms": ms}
        )


def describe(error: Error, message: str | None = None) -> str:
    """An error's message as clients expect it, which for one of Prolog's is JSON."""
    if not isinstance(error, PrologError):
        return str(error)
    fields = {
        "kind": _KINDS.get(error.kind, "unknown"),
        "message": message or str(error),
        "details": {"raw": str(error)},
    }
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def indented(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def tool(
    role: Role, *, additive: bool = False, open_world: bool = False
) -> Callable[[Callable[..., Awaitable[Reply]]], Tool]:
    """Make a tool of a function. Its parameters after the `Call` give the input schema."""

    def declare(function: Callable[..., Awaitable[Reply]]) -> Tool:
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in list(inspect.signature(function).parameters.values())[1:]
        }
        model = create_model(function.__name__, __config__=ConfigDict(strict=True), **fields)

        async def run(connection: Connection, arguments: Mapping[str, Any]) -> Reply:
            call = Call(connection)
            # Models often send null for what they mean to leave out.
            given = {name: value for name, value in arguments.items() if value is not None}
            try:
                return await function(call, **dict(model.model_validate(given)))
            except ValidationError as error:
                refusal = Refusal(_faults(error), error_code="invalid_arguments")
            except Refusal as error:
                refusal = error
            except Error as error:
                refusal = Refusal(describe(error))
            said = {"error": str(refusal)} | refusal.fields
            return call.reply(f"{refusal.prefix}{refusal}", is_error=True, **said)

        description = " ".join((function.__doc__ or "").split())
        name, schema = function.__name__, model.model_json_schema()
        return Tool(name, description, schema, role, run, additive=additive, open_world=open_world)

    return declare


def _faults(error: ValidationError) -> str:
    faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    return f"Invalid arguments: {'; '.join(faults)}"
