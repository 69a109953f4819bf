"""Tells a framework's agent from other things, and loads no framework to do so."""

import sys
from importlib import import_module
from typing import Any

from perdure.api.turns.behaviors import Behavior

# For each module here, where the class is that its `durable` takes.
_CLASSES = {
    "pydantic_ai": ("pydantic_ai.agent", "AbstractAgent"),
    "openai_agents": ("agents.agent", "Agent"),
    "langgraph": ("langgraph.pregel", "Pregel"),
}


def framework_of(thing: object) -> str | None:
    for framework, (module, name) in _CLASSES.items():
        if isinstance(thing, getattr(sys.modules.get(module), name, ())):
            return framework
    return None


def made_durable(thing: Any) -> Any:
    """Anything but a framework's agent stays as it is."""
    if (framework := framework_of(thing)) is None:
        return thing
    behavior: Behavior = import_module(f"{__package__}.{framework}").durable(thing)
    return behavior
