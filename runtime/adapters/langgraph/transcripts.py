"""LangGraph's types for a `TranscriptChannel`. They are private, so any release may drop them.

Without them the saver does all else, and refuses only a thread that has a transcript.
"""

from typing import TYPE_CHECKING, Any

from langgraph.checkpoint import base
from langgraph.checkpoint.serde import types

from perdure.persist.errors import Conflict, UnsupportedValue

__all__ = [
    "Transcript",
    "TranscriptConflictError",
    "TranscriptEntry",
    "TranscriptRef",
    "TranscriptWrite",
]


class _Missing:
    def __init__(self, *_: Any) -> None:
        raise UnsupportedValue(
            "the thread has a TranscriptChannel, which perdure cannot read with this release of "
            "langgraph-checkpoint; upgrade perdure, or install langgraph-checkpoint 4.4"
        )


if TYPE_CHECKING:
    from langgraph.checkpoint.base import TranscriptConflictError
    from langgraph.checkpoint.serde.types import _Transcript as Transcript
    from langgraph.checkpoint.serde.types import _TranscriptEntry as TranscriptEntry
    from langgraph.checkpoint.serde.types import _TranscriptRef as TranscriptRef
    from langgraph.checkpoint.serde.types import _TranscriptWrite as TranscriptWrite
else:
    _names = ("_Transcript", "_TranscriptEntry", "_TranscriptRef", "_TranscriptWrite")
    # All or none, so that nothing is written that could not be read.
    _found = [getattr(types, name, _Missing) for name in _names]
    Transcript, TranscriptEntry, TranscriptRef, TranscriptWrite = (
        [_Missing] * len(_names) if _Missing in _found else _found
    )
    TranscriptConflictError = getattr(base, "TranscriptConflictError", Conflict)
