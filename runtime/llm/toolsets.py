"""The model's tools as pydantic-ai takes them: perdure's own, the user's, and MCP servers'."""

import asyncio
import inspect
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import pydantic_ai
from pydantic_ai import RunContext
from pydantic_ai.toolsets import (
    AbstractToolset,
    DynamicToolset,
    FunctionToolset,
    ToolsetTool,
    WrapperToolset,
)

from perdure.adapters.durable.pydantic_values import VERDICTS
from perdure.adapters.durable.run import ENDS_THE_ATTEMPT
from perdure.api.turns.places import current_turn
from perdure.llm.abilities import Abilities, Server
from perdure.llm.prompt import cut
from perdure.llm.tools import RESULT_CHARS_MAX, Tool, result_of
from perdure.persist.errors import Invalid
from perdure.user_code import describe, import_source

logger = logging.getLogger("perdure")


def toolsets_of(own: Mapping[str, Tool], abilities: Abilities) -> list[AbstractToolset[Any]]:
    ours = [_wrapped(name, tool) for name, tool in own.items()]
    theirs = [tool for spec in abilities.python for tool in _load(spec)]
    names = Counter(tool.name for tool in (*ours, *theirs))
    if twice := [name for name, count in names.items() if count > 1]:
        raise Invalid(f"two of the model's tools are named {twice[0]}")
    _require_among(abilities.needs_approval, [*names], "the model")
    for tool in (*ours, *theirs):
        tool.requires_approval |= tool.name in abilities.needs_approval
    servers = [_connected(name, server) for name, server in abilities.mcp.items()]
    return [FunctionToolset(ours), *map(_Explaining, [FunctionToolset(theirs), *servers])]


def _require_among(guarded: Sequence[str], names: Sequence[str], owner: str) -> None:
    """A mistyped name would leave the tool that was meant unguarded."""
    if unknown := [name for name in guarded if name not in names]:
        raise Invalid(
            f"needs_approval names {unknown[0]}, and the tools of {owner} are {', '.join(names)}"
        )


def _wrapped(name: str, tool: Tool) -> pydantic_ai.Tool[Any]:
    async def call(ctx: RunContext[Any], /, **given: Any) -> str:
        turn = current_turn()
        return await result_of(tool, turn, given, turn.step_key)

    # One may read what the call before it has written.
    return pydantic_ai.Tool.from_schema(
        call, name, tool.description, tool.schema(), takes_ctx=True, sequential=True
    )


def _load(spec: str) -> list[pydantic_ai.Tool[Any]]:
    """One function, or else the module's list `tools`, or else its own public functions."""
    source, _, name = spec.partition(":")
    module = import_source(source, "tools")
    if name and not hasattr(module, name):
        raise Invalid(f"{source} defines no {name!r}")
    found = getattr(module, name or "tools", None) or [
        function
        for called, function in vars(module).items()
        if inspect.isfunction(function)
        and function.__module__ == module.__name__
        and not called.startswith("_")
    ]
    if not found:
        raise Invalid(f"{source} defines no function to be a tool")
    try:
        return [
            each if isinstance(each, pydantic_ai.Tool) else pydantic_ai.Tool(each)
            for each in (found if isinstance(found, list | tuple) else [found])
        ]
    except Exception as error:
        raise Invalid(f"{spec} cannot be made a tool: {describe(error)}") from error


def _connected(name: str, server: Server) -> AbstractToolset[Any]:
    # Imported here, since it takes a second and most agents have no server.
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    # A client lasts from turn to turn, and belongs to the loop on which it was made.
    @lru_cache(maxsize=1)
    def client_on(_loop: object) -> AbstractToolset[Any]:
        if server.command is not None:
            tools = MCPToolset(StdioTransport(server.command, server.args, server.env or None))
        else:
            tools = MCPToolset(server.url or "", headers=server.headers or None)
        return _Guarded(tools, name, server.needs_approval).prefixed(name)

    async def client(_: RunContext[Any]) -> AbstractToolset[Any]:
        return client_on(asyncio.get_running_loop())

    return DynamicToolset(client, per_run_step=False)


@dataclass
class _Guarded(WrapperToolset[Any]):
    name: str
    needs_approval: bool | list[str]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools, needs = await super().get_tools(ctx), self.needs_approval
        guarded = [*tools] * needs if isinstance(needs, bool) else needs
        _require_among(guarded, [*tools], f"the server {self.name}")
        return tools | {
            name: replace(tools[name], tool_def=replace(tools[name].tool_def, kind="unapproved"))
            for name in guarded
        }


class _Explaining(WrapperToolset[Any]):
    """An error is explained to the model, as those of perdure's own tools are."""

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        try:
            result = await super().call_tool(name, tool_args, ctx, tool)
        except (*VERDICTS, *ENDS_THE_ATTEMPT):
            raise
        except Exception as error:
            logger.warning("the tool %s failed", name, exc_info=error)
            raise pydantic_ai.ToolFailed(f"{type(error).__name__}: {error}") from error
        return cut(result, RESULT_CHARS_MAX) if isinstance(result, str) else result
