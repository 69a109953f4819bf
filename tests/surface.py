"""What programs may rely on. `make surface` runs this, to write `surface.txt` and the stub."""

import dataclasses
import importlib
import inspect
import typing
from pathlib import Path

import click

import perdure
from perdure.cli import main
from perdure.compat.agent_hub.routes import page_routes
from perdure.compat.dal.routes import DalRoutes
from perdure.http.app import ready_route
from perdure.http.events import event_route
from perdure.http.metrics import metrics_route
from perdure.links.catalog import OPERATIONS
from perdure.server.tool_sets import load_tool_sets
from perdure.settings import TOOL_SETS, Settings
from tests import stubs

LIST = Path(__file__).with_name("surface.txt")
PUBLIC_MODULES = [
    "chaos",
    "llm",
    "sync",
    "testing",
    "adapters.langgraph",
    "adapters.openai_agents",
    "adapters.pydantic_ai",
]


def function_lines(name, function):
    yield f"python {name}" + " awaited" * inspect.iscoroutinefunction(function)
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            kind = f"at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else "named"
            is_rest = parameter.kind is parameter.VAR_POSITIONAL
            required = parameter.default is parameter.empty and not is_rest
            yield f"python {name}({parameter.name}) {kind}" + " required" * required


def is_ours(cls, member):
    """What an adapter only inherits from its host's class is the host's to change."""
    definer = next(base for base in cls.__mro__ if member in vars(base))
    return definer.__module__.partition(".")[0] == "perdure"


def python_lines(name, value):
    if typing.get_origin(value):
        yield f"python {name}[...]"
        return
    if not inspect.isclass(value):
        yield from function_lines(name, value)
        return
    yield f"python {name}"
    if issubclass(value, Exception):
        yield from (f"python {name} is {base.__name__}" for base in value.__bases__)
    elif dataclasses.is_dataclass(value):
        yield from (f"python {name}.{field.name}" for field in dataclasses.fields(value))
    else:
        for member, found in inspect.getmembers(value):
            if member.startswith("_") or not is_ours(value, member):
                continue
            if callable(found):
                yield from function_lines(f"{name}.{member}", found)
            else:
                yield f"python {name}.{member}"


def command_lines(path, command):
    yield f"cli {path}"
    for param in command.params:
        if not getattr(param, "hidden", False):
            yield from (f"cli {path} {flag}" for flag in param.opts + param.secondary_opts)
    if isinstance(command, click.Group):
        # Asked for one by one, since a group may make its commands on demand.
        context = click.Context(command)
        for name in {*command.commands, *command.list_commands(context)}:
            yield from command_lines(f"{path} {name}", command.get_command(context, name))


def tool_lines(tool_set):
    for tool in tool_set.tools:
        name, schema = f"mcp {tool_set.name} {tool.name}", tool.input_schema
        yield f"{name} {tool.role}"
        for argument in schema.get("properties", ()):
            yield f"{name}({argument})" + " required" * (argument in schema.get("required", ()))


def surface():
    for name in perdure.__all__:
        yield from python_lines(name, getattr(perdure, name))
    for path in PUBLIC_MODULES:
        module = importlib.import_module(f"perdure.{path}")
        for name in module.__all__:
            yield from python_lines(f"{path}.{name}", getattr(module, name))
    yield from command_lines("perdure", main)
    yield from (f"setting {field.name}" for field in dataclasses.fields(Settings))
    for route in [
        *DalRoutes(None, "", None, None, degraded=False).routes(),
        metrics_route(None),
        event_route(None, None),
        ready_route(None, None),
        *page_routes(None, durable=True),
    ]:
        yield from (f"http {method} {route.path}" for method in route.methods - {"HEAD"})
    for tool_set in load_tool_sets(TOOL_SETS):
        yield from tool_lines(tool_set)
    for name, declared in OPERATIONS.items():
        yield f"operation {name} {declared.spec.role}"
        for field in dataclasses.fields(declared):
            required = field.default is field.default_factory is dataclasses.MISSING
            yield f"operation {name}({field.name})" + " required" * required


def listed():
    return set(LIST.read_text().splitlines())


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in sorted(set(surface()))))
    stubs.STUB.write_text(stubs.stub())
