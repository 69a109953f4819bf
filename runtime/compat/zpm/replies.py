"""zpm's replies. Its exact text is the first block; what it leaves unsaid goes in a second."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from perdure.persist.errors import PrologError

INVALID_ARGUMENTS = "InvalidArguments"
EXECUTION_FAILED = "ExecutionFailed"


class Refusal(Exception):
    """An error reply, whose text blocks are the arguments."""


@contextmanager
def refusing(otherwise: str = EXECUTION_FAILED, /, **by_kind: str) -> Iterator[None]:
    """Turns a `PrologError` into zpm's text for its kind, or else into `otherwise` and why."""
    try:
        yield
    except PrologError as error:
        texts = [by_kind[error.kind]] if error.kind in by_kind else [otherwise, str(error)]
        raise Refusal(*texts) from error


def require(text: str, refusal: str) -> None:
    if not text.strip():
        raise Refusal(refusal)


def compact(value: object) -> str:
    """Scripts match substrings, so there are no spaces. orjson would refuse big integers."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
