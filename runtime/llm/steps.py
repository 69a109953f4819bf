"""What passes between the model and a turn, in a form that can be saved."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from perdure.persist.errors import Error, GiveUp


class ModelFailed(Error):
    """The provider gave no usable answer. The turn fails, and is tried again."""


class ModelRefused(ModelFailed, GiveUp):
    """The same request would fail the same way, so the input becomes a dead letter at once."""


class ModelBusy(ModelFailed):
    """The provider is overloaded, or limits our rate. That is no fault of the input."""

    def __init__(self, reason: str, retry_after_s: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s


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
    cut_off: NotRequired[bool]


@dataclass(frozen=True)
class Step:
    """An answer that called tools, and the result of each call."""

    answer: Answer
    results: list[str]
