"""Loads the user's code for `agent serve --behavior`."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from perdure.adapters.durable.finding import framework_of, made_durable
from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behavior, by_kind
from perdure.persist.errors import Invalid
from perdure.user_code import import_source

_NAMES = ("behaviors", "behavior")
_SETUP = "setup"
# Among several agents of a framework, the one to serve.
_AGENT_NAMES = ("agent", "graph", "app")


@dataclass(frozen=True)
class Program:
    """`served` is a lone behavior, which goes to the served agent's kind, whatever that is."""

    by_kind: dict[str, Behavior]
    served: Behavior | None
    setup: Callable[[Runtime], Awaitable[object]] | None
    deps: Any


def load_program(spec: str) -> Program:
    """`spec` is a file or a module, and optionally `:name`."""
    source, _, name = (spec, "", "") if Path(spec).exists() else spec.partition(":")
    if source.endswith(".dal"):
        raise Invalid(f"{source} is in the DAL language, which perdure does not run; use Python")
    module = import_source(source)
    if name and not hasattr(module, name):
        raise Invalid(f"{source} defines no {name!r}")
    found = getattr(module, name) if name else _find(module, source)
    setup, deps = getattr(module, _SETUP, None), getattr(module, "deps", None)
    if setup is not None and not inspect.iscoroutinefunction(setup):
        raise Invalid(f"{_SETUP} in {source} must be an async function of the runtime")
    if isinstance(found, Mapping):
        if not found:
            raise Invalid(f"{spec} names no behavior: its dict is empty")
        kinds = by_kind({kind: made_durable(each) for kind, each in found.items()})
        return Program({kind: _checked(each) for kind, each in kinds.items()}, None, setup, deps)
    found = made_durable(found)
    lone = found if isinstance(found, Behavior) else Behavior(found)
    return Program({}, _checked(lone), setup, deps)


def _checked(behavior: Behavior) -> Behavior:
    """A function that cannot take a turn would make a dead letter of all that waits."""
    try:
        inspect.signature(behavior.handle, follow_wrapped=False).bind(None)
    except TypeError as error:
        name = getattr(behavior.handle, "__name__", behavior.handle)
        raise Invalid(f"the behavior {name} must take one argument, the turn: {error}") from None
    except ValueError:
        pass  # Some compiled functions have no signature.
    return behavior


def _find(module: ModuleType, source: str) -> Any:
    for name in _NAMES:
        if hasattr(module, name):
            return getattr(module, name)
    functions = [
        function
        for name, function in vars(module).items()
        if inspect.iscoroutinefunction(function)
        and function.__module__ == module.__name__
        and not name.startswith("_")
        and name not in (_SETUP, "main")
    ]
    agents = {name: each for name, each in vars(module).items() if framework_of(each)}
    # Beside an agent, a function may as well be one of its tools or nodes.
    if len(functions) == 1 and (not agents or _takes_a_turn(functions[0], agents.values())):
        return functions[0]
    if named := [agents[name] for name in _AGENT_NAMES if name in agents]:
        return named[0]
    if len({*map(id, agents.values())}) == 1:
        return next(iter(agents.values()))
    if agents:
        raise Invalid(f"{source} has several agents; name one, as in {source}:{[*agents][-1]}")
    raise Invalid(
        f"{source} must define `behaviors = {{kind: function}}`, or `behavior`, or just one "
        f"async function or agent; or name one, as in {source}:NAME"
    )


def _takes_a_turn(function: Callable[..., Any], agents: Iterable[object]) -> bool:
    """Whether its parameter says so, or it runs every agent, as no tool of theirs would."""
    parameters = [*inspect.signature(function).parameters.values()]
    if not parameters:
        return False
    inner = inspect.unwrap(function)
    used = [inner.__globals__.get(name) for name in inner.__code__.co_names]
    runs_them_all = all(any(agent is each for each in used) for agent in agents)
    first = parameters[0]
    return first.name == "turn" or "Turn" in str(first.annotation) or runs_them_all
