"""Finds objects that cannot be rebuilt. LangGraph's serializer would give their bare fields."""

import sys

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol

from perdure.adapters.langgraph.chunking import pack

# The serializer's extensions that begin with a module and a name, and the one for NumPy's arrays.
_NAMED, _NUMPY = range(6), 6
# Too many to build twice, and they come with LangGraph.
_MESSAGES = "langchain_core.messages."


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
