"""Which classes LangGraph's serializer rebuilds. For any other it gives the bare fields."""

import sys

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from perdure.adapters.langgraph.chunking import pack
from perdure.public_names import STORED_NAMES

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


def lost_classes(serde: SerializerProtocol, data: bytes) -> list[str]:
    """Only `serde` imports anything, so its list of allowed modules holds."""
    lost = []

    def visit(code: int, payload: bytes) -> None:
        inner = ormsgpack.unpackb(payload, ext_hook=visit, option=ormsgpack.OPT_NON_STR_KEYS)
        if code not in _NAMED and code != _NUMPY:
            return
        module, name = ("numpy", "ndarray") if code == _NUMPY else inner[:2]
        if module.startswith(_MESSAGES):
            return
        rebuilt = serde.loads_typed(("msgpack", pack(ormsgpack.Ext(code, payload))))
        maker = getattr(sys.modules.get(module), name, None)
        if maker is None or (isinstance(maker, type) and not isinstance(rebuilt, maker)):
            lost.append(f"{module}.{name}")

    ormsgpack.unpackb(data, ext_hook=visit, option=ormsgpack.OPT_NON_STR_KEYS)
    return lost
