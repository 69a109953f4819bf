"""The names that are stored, or sent between nodes and by clients. No public call lists them."""

import dataclasses

import perdure.sync
from perdure.actors.core.operation import DECLARED, LETTERS


def _with_fields(name, declared):
    yield name
    for field in dataclasses.fields(declared):
        required = field.default is field.default_factory is dataclasses.MISSING
        yield f"{name}({field.name})" + " required" * required


def known_to_a_node(url):
    """In the form of `surface.txt`, which has the operations' fields already."""
    # Some steps are declared only once the process has become a node.
    perdure.sync.open_runtime(url).close()
    for name, declared in LETTERS.items():
        yield from _with_fields(f"letter {name}", declared)
    for key, declared in DECLARED.items():
        if "/" not in key:
            yield f"operation {key}"
        elif declared not in LETTERS.values():
            yield from _with_fields(f"step {key}", declared)
