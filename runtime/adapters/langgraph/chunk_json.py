"""A chunk of serialized bytes as JSON: in the most readable form that gives them back exactly.

{"items": [...]}                       MessagePack items; an extension is {"$ext": 5, "of": ...}
{"text": "..."}                        UTF-8
{"base64": "..."}                      any other bytes
{"cipher": "aes", "base64": "..."}     encrypted bytes
"""

from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

import orjson
import ormsgpack
from langgraph.checkpoint.serde.base import CipherProtocol

from perdure.adapters.langgraph.chunking import Chunk, pack, unpack_run
from perdure.persist.errors import Invalid
from perdure.persist.values import codec, records
from perdure.persist.values.records import Encoded


def dump(chunk: Chunk, cipher: CipherProtocol | None) -> Encoded:
    if cipher is not None:
        name, sealed = cipher.encrypt(chunk.data)
        return records.dump({"cipher": name, "base64": b64encode(sealed).decode()})
    if not chunk.items:
        with suppress(UnicodeDecodeError):
            return records.dump({"text": chunk.data.decode()})
    else:
        for write in (_plain_json, codec.encode):
            with suppress(ValueError, TypeError, RecursionError):
                text = write({"items": unpack_run(chunk, _open_extension)})
                if load(text, None) == chunk:
                    return text
    return records.dump({"base64": b64encode(chunk.data).decode()})


def _plain_json(value: object) -> Encoded:
    """Many times as fast as the codec, for what needs none of its tags and is within its limits."""
    text = orjson.dumps(value)
    if codec.TAG.encode() in text or text.count(b"[") + text.count(b"{") > codec.NESTING_MAX:
        raise ValueError("this is for the codec")
    # A copy that fits, since orjson leaves 4 KB allocated behind its result.
    return Encoded(memoryview(text).tobytes())


def load(text: bytes, cipher: CipherProtocol | None) -> Chunk:
    match codec.decode(text):
        case {"items": items}:
            closed = _close_extensions(items) if b'"$ext"' in text else items
            return Chunk(b"".join(map(pack, closed)), len(items))
        case {"text": plain}:
            return Chunk(plain.encode())
        case {"cipher": name, "base64": sealed}:
            if cipher is None:
                raise Invalid("the thread is encrypted; give the saver its EncryptedSerializer")
            return Chunk(cipher.decrypt(name, b64decode(sealed)))
        case other:
            return Chunk(b64decode(other["base64"]))


def _open_extension(code: int, data: bytes) -> dict[str, Any]:
    return {"$ext": code, "of": unpack_run(Chunk(data, 1), _open_extension)[0]}


def _close_extensions(item: Any) -> Any:
    """Changes a list or a dict in place."""
    for key, inner in enumerate(item) if type(item) is list else item.items():
        if type(inner) in (list, dict) and inner:
            item[key] = _close_extensions(inner)
    if type(item) is dict and len(item) == 2 and "$ext" in item and "of" in item:
        return ormsgpack.Ext(item["$ext"], pack(item["of"]))
    return item
