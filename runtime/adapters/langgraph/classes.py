"""Which classes LangGraph's serializer rebuilds. For any other it gives the bare fields."""

import dataclasses
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from perdure.adapters.langgraph.chunking import pack
from perdure.api.records import STORED_NAMES

# The serializer's extensions that begin with a module and a name, and the one for NumPy's arrays.
_NAMED, _NUMPY = range(6), 6
# Too many to build twice, and they come with LangGraph.
_MESSAGES = "langchain_core.messages."


def allowing_records(serde: SerializerProtocol) -> SerializerProtocol:
    """A list of allowed classes has one name for each, and perdure's may be stored under two."""
    if isinstance(serde, JsonPlusSerializer):
        return serde.with_msgpack_allowlist(STORED_NAMES)
    if type(serde) is EncryptedSerializer:
        return EncryptedSerializer(serde.cipher, allowing_records(serde.serde))
    return serde


class Named(NamedTuple):
    """A class, as the serializer names it."""

    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"

    def find(self) -> Any:
        return getattr(sys.modules.get(self.module), self.name, None)

    def why_lost(self) -> str:
        """For a class that is loaded, since one of its instances was just written."""
        if (cls := self.find()) is None:
            return (
                "It finds only classes at the top of a module, unless a pydantic model has one as "
                "the type of a field"
            )
        if cls in (set, frozenset):
            return "It reads tuples back as lists, which a set cannot hold"
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        if hidden := [field.name for field in fields if not field.init]:
            return (
                f"It passes every field to __init__, and {hidden[0]!r} has init=False; give that "
                "a default instead, or make it a property"
            )
        return "The class refuses its own fields as arguments, or the serializer does not allow it"


def _inside(data: bytes) -> list[tuple[Named | None, bytes, ormsgpack.Ext]]:
    """The outermost extensions in `data`, each with its class, if it has one, and its payload."""
    found = []

    def note(code: int, payload: bytes) -> None:
        named = Named("numpy", "ndarray") if code == _NUMPY else None
        if code in _NAMED:
            named = Named(*_unpack(payload, lambda *_: None)[:2])
        found.append((named, payload, ormsgpack.Ext(code, payload)))

    _unpack(data, note)
    return found


def _unpack(data: bytes, hook: Callable[[int, bytes], None]) -> Any:
    return ormsgpack.unpackb(data, ext_hook=hook, option=ormsgpack.OPT_NON_STR_KEYS)


def _census(data: bytes) -> Counter[Named | None]:
    counted = Counter[Named | None]()
    for named, payload, _ in _inside(data):
        counted.update([named, *_census(payload).elements()])
    return counted


def lost_classes(serde: SerializerProtocol, data: bytes) -> list[Named]:
    """Only `serde` imports anything, so its list of allowed modules holds."""
    lost = []
    for named, payload, extension in _inside(data):
        within = lost_classes(serde, payload)
        if named is not None and not named.module.startswith(_MESSAGES):
            rebuilt, maker = serde.loads_typed(("msgpack", pack(extension))), named.find()
            if maker is None or (isinstance(maker, type) and not isinstance(rebuilt, maker)):
                within.append(named)
            elif within:
                # A model that validates its fields makes their classes out of the bare values.
                missing = _census(payload) - _census(serde.dumps_typed(rebuilt)[1])
                within = [each for each in within if missing[each]]
        lost += within
    return lost
