"""The text in a stored value: what a person would read in it, and none of its bookkeeping."""

import base64
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson

from perdure.actors.indexes.passages import passages_of
from perdure.actors.search.queries import Query, folded, words_of
from perdure.actors.structures import checkpoints_layout
from perdure.persist.values import codec

_AUTHORS = ("speaker", "author", "sender", "from", "name", "role")
# Every entry has these, so their names say nothing of one.
_UNNAMED = {
    *_AUTHORS,
    "text",
    "content",
    "body",
    "message",
    "value",
    "parts",
    "user",
    "agent",
    "at",
}
# A message of LangChain's, pydantic-ai's or OpenAI's is known by some fields, and says others.
_MESSAGE_MARKS = ({"additional_kwargs", "content"}, {"$", "content"}, {"part_kind"})
# A user's own record may well have these, so its `type` must end as theirs do.
_TYPED_MARKS = (
    ({"call_id", "arguments"}, "_call"),
    ({"call_id", "output"}, "_output"),
    ({"id", "args", "name"}, "tool_call"),
    ({"annotations", "text"}, "text"),
    ({"id", "status", "role", "content"}, "message"),
)
# What the adapters note of a value's class.
_CLASS_MARKS = ("$", "$class", "$unset")
_SAID = ("name", "tool_name", "content", "text", "parts", "summary", "tool_calls", "function")
_PASSED = ("args", "arguments", "output")
# An entry in the conversation of a durable agent.
_RUN = {"framework", "input", "messages"}
_FRAMEWORKS = ("langgraph", "openai-agents", "pydantic-ai")
# LangGraph stores an instance as its module, its class and its fields.
_EXTENSION = "$ext"
# The sizes of what MessagePack puts before a long text, by their first bytes.
_TEXT_HEADERS = {0xDA: 3, 0xDB: 5}
_WRAPPING = ("langchain_core.", "additional_kwargs", "model_validate_json")

# By an agent's kind: the first segments of the keys that hold no text.
_BOOKKEEPING = {
    checkpoints_layout.KIND: ("thread", "namespace", "transcript", "checkpoint", "piece"),
    "langgraph-store": ("indexes", "expiry", "next-expiry"),
    "pydantic-ai-conversations": ("holds", "conversations"),
    "openai-session": ("length",),
}

_NOBODY = frozenset[str]()
_ENCODED = re.compile(r"[A-Za-z0-9+/=_-]{256,}")
_SPEAKER = re.compile(r"(?:[\[(][^\n\])]{0,60}[\])]:? ?)?([^\W\d_][\w .'-]{0,30}?): ")
_SNIPPET_CHARS = 300


def value_in(text: bytes) -> Any:
    try:
        return codec.decode(text)
    except Exception:
        # Such as a time in a zone that this machine lacks.
        return orjson.loads(text)


def text_of(value: Any) -> str:
    text = value if type(value) is str else "\n".join(_lines(value))
    if len(text) >= 256:
        text = _ENCODED.sub(" ", text)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _lines(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _fields(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _lines(item)
    elif isinstance(value, set | frozenset):
        yield from sorted(line for item in value for line in _lines(item))
    elif not (value is None or isinstance(value, bytes | bytearray)):
        # An integer may have too many digits to be written.
        with suppress(ValueError):
            yield from filter(None, [str(value)])


def _fields(fields: dict[Any, Any]) -> Iterator[str]:
    if _EXTENSION in fields and isinstance(parts := fields.get("of"), list):
        yield from _lines(parts[2:3])
    elif "json" in fields and fields.keys() <= {"json", "exact"}:
        yield from _lines(fields["json"])
    elif fields.keys() >= _RUN and fields["framework"] in _FRAMEWORKS:
        yield from _lines([fields["messages"], fields.get("lists")])
    elif _is_message(fields):
        yield from _lines([fields.get(name) for name in _SAID])
        yield from _lines([_parsed(fields.get(name)) for name in _PASSED])
    else:
        for name, item in fields.items():
            lines = _lines(_parsed(item) if name == "arguments" else item)
            if name not in _CLASS_MARKS and (text := "\n".join(lines)):
                yield text if name in _UNNAMED else f"{' '.join(_lines(name))}: {text}"


def _is_message(fields: dict[Any, Any]) -> bool:
    if "parts" in fields and fields.get("kind") in ("request", "response"):
        return True
    names, sort = fields.keys(), fields.get("type")
    if type(sort) is str and any(m <= names and sort.endswith(end) for m, end in _TYPED_MARKS):
        return True
    return any(marks <= names for marks in _MESSAGE_MARKS)


def _parsed(value: Any) -> Any:
    """A tool's arguments are often JSON, whose escapes would hide their words."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        # Unlike a stored value, it may be nested however deep.
        with suppress(RecursionError, ValueError):
            return "\n".join(_lines(orjson.loads(value)))
    return value


def author_of(value: Any) -> frozenset[str]:
    """The words of the name of whoever said it, if it tells."""
    name = None
    if isinstance(value, dict):
        name = next((value[field] for field in _AUTHORS if type(value.get(field)) is str), None)
    elif isinstance(value, str) and (said := _SPEAKER.match(value)):
        name = said[1]
    return _words_in(name) if name and len(name) < 64 else _NOBODY


@lru_cache(1024)
def _words_in(name: str) -> frozenset[str]:
    return frozenset(words_of(folded(name)))


def text_under(kind: str, key: str, value: Any) -> str:
    """Of a key of the memory. In what an adapter keeps there, only some keys hold any."""
    table, _, rest = key.partition("/")
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        match kind, table:
            case checkpoints_layout.KIND, "checkpoint":
                return text_of([*map(_in_chunks, value["channels"].values())])
            case checkpoints_layout.KIND, "write" | "entry":
                return text_of(_in_chunks(value["value"]))
            case checkpoints_layout.KIND, "piece":
                return text_of(_in_chunks({"parts": [value]}))
            case "langgraph-store", "entries":
                return text_of({rest.partition("..")[2]: value["value"]})
            case "pydantic-ai-conversations", "nodes":
                return text_of(value["value"])
            case "openai-session", "items":
                return text_of(value)
            case _, _ if table in _BOOKKEEPING.get(kind, ()) and not rest.endswith("/title"):
                return ""
    return text_of([key, value])


def _in_chunks(value: dict[str, Any]) -> list[Any]:
    """Its other parts are refs to pieces."""
    return [_in_chunk(part) for part in value["parts"] if isinstance(part, dict)]


def _in_chunk(chunk: dict[str, Any]) -> Any:
    """A long message is cut up. Its text is then raw bytes, and its other fields are a chunk."""
    if chunk.keys() == {"base64"}:
        data = base64.b64decode(chunk["base64"])
        text = data[_TEXT_HEADERS.get(data[0], 0) :].decode(errors="ignore")
        return text if len(data) > 64 and len(data) - len(text.encode()) < 8 else None
    items = chunk.get("items", ())
    is_wrapping = any(type(item) is str and item.startswith(_WRAPPING) for item in items)
    return None if is_wrapping else items or chunk.get("text")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", folded(text))


def snippet_of(text: str, query: str = "", chars_max: int = _SNIPPET_CHARS) -> str:
    """One line of a match's text, from where it has most of the query's words."""
    if len(text) > chars_max:
        sought = Query(query).pattern
        passage = max(passages_of(text) or [""], key=lambda p: len({*sought.findall(_plain(p))}))
        found = hit.start() if (hit := sought.search(_plain(passage))) else 0
        # Folding changes lengths.
        first = bisect_left(range(len(passage)), found, key=lambda n: len(_plain(passage[:n])))
        start = text.find(passage) + max(0, first - chars_max // 4)
        start = max(0, min(start, len(text) - chars_max))
        end = start + chars_max
        text = "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
    return " ".join(text.split())
