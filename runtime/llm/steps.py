"""What passes between the model and a turn, in a form that can be saved."""

from dataclasses import dataclass
from typing import Any, TypedDict

from perdure.persist.errors import Error


class ModelFailed(Error):
    """The provider gave no usable answer. The turn fails, and is tried again."""


class Call(TypedDict):
    id: str
    tool: str
    arguments: dict[str, Any]


class Answer(TypedDict):
    """`response` is pydantic-ai's record, with the reasoning that some providers want back."""

    text: str
    calls: list[Call]
    tokens: int
    response: Any


@dataclass(frozen=True)
class Step:
    """An answer that called tools, and the result of each call."""

    answer: Answer
    results: list[str]
