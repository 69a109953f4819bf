"""Lists of what programs rely on, in the form of `surface.txt`, and how two of them compare."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path
from typing import NamedTuple

SURFACE = Path(__file__).parents[1] / "surface.txt"

_ARGUMENT = re.compile(r"(?P<owner>.+)\((?P<name>.+)\)(?: at (?P<place>\d+)| named)?( required)?")


class Argument(NamedTuple):
    place: str | None
    required: bool

    def accepts_calls_of(self, old):
        return old.place in (None, self.place) and (old.required or not self.required)


def read(path):
    return path.read_text().splitlines()


def _parse(lines):
    """The arguments, by owner and name, and all the other lines."""
    arguments, others = {}, set()
    for line in lines:
        if found := _ARGUMENT.fullmatch(line):
            argument = Argument(found["place"], line.endswith(" required"))
            arguments[found["owner"], found["name"]] = argument
        else:
            others.add(line)
    return arguments, others


def breaks(released, today):
    """Each way in which a program written against `released` could fail on `today`."""
    old_arguments, old_entries = _parse(released)
    new_arguments, new_entries = _parse(today)
    found = [f"gone or changed: {entry}" for entry in old_entries - new_entries]
    for (owner, name), old in old_arguments.items():
        if (new := new_arguments.get((owner, name))) is None:
            found.append(f"gone: {owner}({name})")
        elif not new.accepts_calls_of(old):
            found.append(f"moved or now required: {owner}({name})")
    # An owner's own line may end in one more word: its role, or "awaited".
    owners = old_entries | {entry.rpartition(" ")[0] for entry in old_entries}
    for (owner, name), new in new_arguments.items():
        if new.required and owner in owners and (owner, name) not in old_arguments:
            found.append(f"new and required: {owner}({name})")
    return sorted(found)


def public_objects():
    """By their names in `surface.txt`."""
    adapters = [f"adapters.{host}." for host in ("langgraph", "openai_agents", "pydantic_ai")]
    for prefix in ("", "chaos.", "llm.", "sync.", "testing.", *adapters):
        module = importlib.import_module(f"perdure.{prefix}".rstrip("."))
        yield from ((prefix + name, getattr(module, name)) for name in module.__all__)


def constructors():
    """Of the classes that programs build themselves. `surface.txt` leaves these arguments out."""
    for name, cls in public_objects():
        if not inspect.isclass(cls):
            continue
        if dataclasses.is_dataclass(cls) or name.startswith(("adapters.", "testing.")):
            yield f"python {name}"
            for place, each in enumerate(inspect.signature(cls).parameters.values()):
                kind = f"at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else "named"
                required = each.default is each.empty
                yield f"python {name}({each.name}) {kind}" + " required" * required
