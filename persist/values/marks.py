"""Marks say which class each part of a value had. They are kept beside its plain form:

    ["$perdure.typed", plain, [kind, ...], [[gap, index of the kind, details?], ...]]

So whoever knows no classes is given `plain`, and a class is described once however often it occurs.
A mark's `gap` counts the JSON nodes, keys included, between the previous mark and its own node, in
the order of the text. A mark's details count as if they stood just before its node.
"""

from typing import Any, NamedTuple

TAG = "$perdure."
TYPED = TAG + "typed"

# The sort of the standard library's types, which come back with no `as_type`.
STANDARD = "standard"


class Kind(NamedTuple):
    """A class as it was at the write. Lists are words with spaces between them."""

    sort: str
    name: str
    module: str = ""
    bases: str = ""
    # A digest for each field with its type, and for each hook, to tell what has changed since.
    fields: str = ""
    hooks: str = ""
    # Other classes with the same fields, which therefore are not this one under a new name.
    peers: str = ""
    # The fields of a named tuple, which its plain form lacks.
    positions: str = ""

    @property
    def bare_name(self) -> str:
        return self.name.rpartition(".")[2]

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


class Marked:
    """A node of a value with its class. `details` is the state that its plain form leaves out."""

    __slots__ = ("data", "details", "kind")

    def __init__(self, kind: Kind, data: Any, details: Any = None) -> None:
        self.kind = kind
        self.data = data
        self.details = details


def bare(node: Any) -> Any:
    while type(node) is Marked:
        node = node.data
    return node


def is_typed(parsed: Any) -> bool:
    return type(parsed) is list and bool(parsed) and parsed[0] == TYPED


def split(tree: Any) -> tuple[Any, list[dict[str, str]], list[list[Any]]]:
    """The plain form, the kinds and the marks of a tree of JSON with `Marked` nodes."""
    kinds: dict[Kind, int] = {}
    marks: list[list[Any]] = []
    gap = 0

    def detach(node: Any) -> Any:
        nonlocal gap
        while type(node) is Marked:
            marks.append(mark := [gap, kinds.setdefault(node.kind, len(kinds))])
            gap = 0
            if node.details:
                mark.append(detach(node.details))
            node = node.data
        gap += 1
        if type(node) is list:
            return [detach(item) for item in node]
        if type(node) is dict:
            return {detach(key): detach(item) for key, item in node.items()}
        return node

    plain = detach(tree)
    return plain, [{k: v for k, v in kind._asdict().items() if v} for kind in kinds], marks


def join(parsed: list[Any]) -> Any:
    """The tree that `split` was given."""
    _, plain, described, marks = parsed
    if not all(type(text) is str for kind in described for text in kind.values()):
        raise TypeError("a class is described by text")
    kinds = [Kind(**kind) for kind in described]
    ahead = iter(marks)
    # A gap below zero is never reached.
    gap, *mark = next(ahead, [-1])

    def attach(node: Any) -> Any:
        nonlocal gap, mark
        if gap == 0:
            index, *rest = mark
            gap, *mark = next(ahead, [-1])
            details = attach(dict(*rest)) if rest else None
            return Marked(kinds[index], attach(node), details)
        gap -= 1
        if type(node) is list:
            return [attach(item) for item in node]
        if type(node) is dict:
            return {attach(key): attach(item) for key, item in node.items()}
        return node

    tree = attach(plain)
    if mark:
        raise ValueError("a mark is beyond the end of the value")
    return tree


def without_marks(parsed: Any) -> Any:
    """At any depth, since a value may be a record that holds others, as a dead letter may."""
    if is_typed(parsed):
        return parsed[1]
    if type(parsed) is list:
        return [without_marks(item) for item in parsed]
    if type(parsed) is dict:
        return {key: without_marks(item) for key, item in parsed.items()}
    return parsed
