"""Clauses and solutions as clients expect to see them. This is for display, and parses nothing."""

import re
from typing import Any

_QUOTED = re.compile(r"""(['"`])(?:\\.|(?!\1).)*+\1""", re.DOTALL)
# Signs of an operator that binds no tighter than `=`. One pair of brackets too many does no harm.
_LOOSE = re.compile(r"[,;|=<>]|:-|\\\+|[a-z] | [a-z]")
_SYMBOLS = tuple("+-*/\\^~:.?@#&$")


def indicator(name: str, arity: int) -> str:
    if not re.fullmatch(r"\w+", name) or not name[0].isalpha() or name[0].isupper():
        name = "'" + name.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
    return f"{name}/{arity}"


def bracketed_if_rule(clause: str) -> str:
    is_rule = re.search(":-|=>", _outermost(clause)) and not clause.startswith(":-")
    return f"({clause})" if is_rule else clause


def solution(answer: dict[str, Any]) -> str:
    parts = [_binding(name, value) for name, value in answer.items() if name != "constraints"]
    parts += answer.get("constraints", ())
    return f"[{','.join(parts)}]" if parts else "true"


def _binding(name: str, value: str) -> str:
    if _LOOSE.search(_outermost(value)):
        return f"{name}=({value})"
    # The space keeps `X= -1` from reading as the operator `=-`.
    return f"{name}= {value}" if value.startswith(_SYMBOLS) else f"{name}={value}"


def _outermost(text: str) -> str:
    """What is outside all quotes and brackets."""
    depth, kept = 0, []
    for piece in re.split(r"([][(){}])", _QUOTED.sub("''", text)):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if depth == 0:
            kept.append(piece)
    return "".join(kept)
