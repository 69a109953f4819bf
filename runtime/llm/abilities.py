"""What the model may do beyond its usual tools: the table `[model_agent]` of `agent.toml`."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, PositiveFloat, TypeAdapter, ValidationError

from perdure.persist.errors import Invalid
from perdure.settings import FILES, read_toml

_TABLE = "model_agent"
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SERVER_NAME = re.compile(r"[A-Za-z][\w-]*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Server:
    """An MCP server: a command, or a URL."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    command: str | None = None
    args: list[str] = field(default_factory=list, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    url: str | None = field(default=None, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # For all of its tools, or for those named.
    needs_approval: bool | list[str] = False


@dataclass(frozen=True, kw_only=True)
class Abilities:
    __pydantic_config__ = ConfigDict(extra="forbid")

    python: list[str] = field(default_factory=list)
    mcp: dict[str, Server] = field(default_factory=dict)
    # Any agent, or those named.
    ask: bool | list[str] = False
    ask_timeout: PositiveFloat = 3600
    schedule: bool = False
    knowledge_base: str = "default"
    needs_approval: list[str] = field(default_factory=list)
    approval_timeout: PositiveFloat | None = None
    limit: str | None = None


def load_abilities() -> Abilities:
    for path in map(Path, FILES):
        if (table := read_toml(path).get(_TABLE)) is not None:
            return _abilities_in(table, f"[{_TABLE}] in {path}")
    return Abilities()


def _abilities_in(table: Any, where: str) -> Abilities:
    try:
        abilities = TypeAdapter(Abilities).validate_python(_expanded(table, where))
    except ValidationError as error:
        # Its own text quotes the value, which may be a secret.
        raise Invalid(f"{where}: {_told(error.errors()[0])}") from None
    for name, server in abilities.mcp.items():
        if not _SERVER_NAME.fullmatch(name):
            raise Invalid(f"{where}: a server's name is letters, digits, - and _, not {name!r}")
        if (server.command is None) == (server.url is None):
            raise Invalid(f"{where}: the server {name} needs either a command or a url")
    return abilities


def _told(fault: Mapping[str, Any]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] != "unexpected_keyword_argument":
        return f"{key or 'the table'} is faulty. {fault['msg']}"
    known = (Server if fault["loc"][1:] else Abilities).__dataclass_fields__
    close = difflib.get_close_matches(fault["loc"][-1], known, n=1)
    return f"{key} is not a setting" + "".join(f"; did you mean {each}?" for each in close)


def _expanded(value: Any, where: str) -> Any:
    """`${NAME}` keeps a secret out of the file."""

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise Invalid(f"{where} names the variable {found[1]}, which is not set")
        return os.environ[found[1]]

    if isinstance(value, dict):
        return {key: _expanded(item, where) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, where) for item in value]
    return _VARIABLE.sub(variable, value) if isinstance(value, str) else value
