"""A tool is declared once, as a function. Its schema, its checks and its command derive from that.

Each keyword argument is annotated with an `About`. One with no default is required.
"""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from perdure.actors.core.operation import Role
from perdure.compat.zpm.memories import Memories
from perdure.compat.zpm.replies import EXECUTION_FAILED, INVALID_ARGUMENTS, Refusal
from perdure.mcp.tools import Connection, Reply, Tool
from perdure.persist.errors import Error
from perdure.persist.values.codec import is_unicode

PLAIN = "[a-z][A-Za-z0-9_]*"

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}

# It returns one text block, or several.
Function = Callable[..., Awaitable[str | list[str]]]


@dataclass(frozen=True)
class About:
    description: str
    pattern: str | None = None


MemoryName = Annotated[str, About("A mounted memory. The default one if left out.")]


@dataclass(frozen=True)
class _Argument:
    name: str
    kind: type
    about: About
    default: Any

    @classmethod
    def of(cls, parameter: inspect.Parameter) -> "_Argument":
        hint, about = get_args(parameter.annotation)
        return cls(parameter.name, (get_args(hint) or [hint])[0], about, parameter.default)

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    def schema(self) -> dict[str, Any]:
        schema = {"type": _JSON_TYPES[self.kind], "description": self.about.description}
        if self.about.pattern:
            schema["pattern"] = f"^{self.about.pattern}$"
        if not self.required and self.default not in (None, ""):
            schema["default"] = self.default
        return schema

    def read(self, value: Any) -> Any:
        if value is None and not self.required:
            return self.default
        if self.kind is bool and value in ("true", "false"):
            return value == "true"
        if self.kind is int and type(value) is float and value.is_integer():
            return int(value)
        if type(value) is not self.kind or (isinstance(value, str) and not self._allows(value)):
            raise Refusal(INVALID_ARGUMENTS)
        return value

    def _allows(self, text: str) -> bool:
        pattern = self.about.pattern
        return is_unicode(text) and (pattern is None or re.fullmatch(pattern, text) is not None)


def tool(role: Role, *, additive: bool = False) -> Callable[[Function], Tool]:
    """The function's name and docstring are the tool's. It is called with the `Memories`."""

    def declare(function: Function) -> Tool:
        _, *parameters = inspect.signature(function).parameters.values()
        arguments = [_Argument.of(parameter) for parameter in parameters]

        async def run(connection: Connection, given: Mapping[str, Any]) -> Reply:
            try:
                values = {each.name: each.read(given.get(each.name)) for each in arguments}
                texts = await function(Memories.of(connection), **values)
            except Refusal as refusal:
                return Reply(refusal.args, is_error=True)
            except Error as error:
                return Reply([EXECUTION_FAILED, str(error)], is_error=True)
            return Reply([texts] if isinstance(texts, str) else texts)

        schema = {
            "type": "object",
            "properties": {each.name: each.schema() for each in arguments},
            "required": [each.name for each in arguments if each.required],
        }
        description = " ".join((function.__doc__ or "").split())
        return Tool(function.__name__, description, schema, role, run, additive=additive)

    return declare
