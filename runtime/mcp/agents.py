"""The `agents` tools. Each is an operation that is declared with `tool=True`.

Taking turns is for workers, and running the store is for its operator, so those are no tools.
"""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from perdure.actors.core.operation import Operation
from perdure.http.exchange import digest, shaped
from perdure.http.openapi import request_schema
from perdure.links.catalog import OPERATIONS
from perdure.mcp.tools import Connection, Reply, Tool, ToolSet
from perdure.persist.errors import Invalid
from perdure.persist.values import codec

# Only a turn has one.
_LEASE = "lease"

# Any other tool that writes is announced as destructive.
_ADDITIVE = {"append", "assign", "fork", "join", "publish", "send", "signal", "spawn", "subscribe"}

# Every wait ends, since it holds up the client's later requests and the server's exit.
WAIT_S = 30
WAIT_S_MAX = 300
_TIMEOUT = {
    "type": "number",
    "description": "In seconds",
    "default": WAIT_S,
    "minimum": 0,
    "maximum": WAIT_S_MAX,
}


def _input_schema(declared: type[Operation[Any]]) -> dict[str, Any]:
    schema = request_schema(declared)
    properties = {
        name: _TIMEOUT if name == "timeout" else field
        for name, field in schema["properties"].items()
        if name != _LEASE
    }
    return schema | {"properties": properties}


def _bounded(op: Any) -> Any:
    if "timeout" not in vars(op):
        return op
    if op.timeout is None:
        return replace(op, timeout=WAIT_S)
    if op.timeout > WAIT_S_MAX:
        raise Invalid(f"timeout may be {WAIT_S_MAX} seconds at most; call again to wait longer")
    return op


def _tool(declared: type[Operation[Any]]) -> Tool:
    async def run(connection: Connection, arguments: Mapping[str, Any]) -> Reply:
        if _LEASE in arguments:
            raise Invalid(f"{_LEASE} is not an argument of this tool")
        op = await digest(connection.request(), shaped, arguments, declared)
        result = await connection.link.call(_bounded(op))
        # A bare null would leave a model unsure whether anything happened.
        silent = declared.spec.result_type is type(None)
        return Reply(["ok" if silent else codec.dump_plain(result).decode()])

    spec, description = declared.spec, inspect.getdoc(declared) or ""
    return Tool(
        spec.name,
        description,
        _input_schema(declared),
        spec.role,
        run,
        additive=spec.name in _ADDITIVE,
    )


TOOLS = ToolSet("agents", [_tool(op) for _, op in sorted(OPERATIONS.items()) if op.spec.tool])
