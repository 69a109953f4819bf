"""Declares every operation and letter of the actors, by importing the modules that hold them."""

from importlib import import_module
from pkgutil import iter_modules

from perdure.actors import (
    agents,
    events,
    history,
    kb,
    limits,
    pages,
    queues,
    registry,
    search,
    streams,
    structures,
    topics,
    turns,
    waits,
)

MODULES = [events, limits, streams, topics] + [
    import_module(f"{folder.__name__}.{found.name}")
    for folder in (agents, history, kb, pages, queues, registry, search, structures, turns, waits)
    for found in iter_modules(folder.__path__)
]
