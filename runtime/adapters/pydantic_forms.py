"""pydantic-ai's objects in its own JSON form, which its later releases read, and made exact.

That form turns what a tool returned into plain JSON: bytes into text, a model into a dict. So a
value is read back as it is written, and each part that came back changed is stored beside the
JSON with the path to it: `{"json": {...}, "exact": [[["parts", 0, "content"], b"\\xff"]]}`.
"""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from perdure.adapters.classes import Classes
from perdure.persist.errors import UnsupportedValue
from perdure.persist.values import codec
from perdure.persist.values.records import Encoded

__all__ = ["Form"]

T = TypeVar("T")

Path = list[str | int]


class Form(Generic[T]):
    def __init__(self, type_name: str, adapter: TypeAdapter[list[T]], classes: Classes) -> None:
        self._type_name = type_name
        self._adapter = adapter
        self._classes = classes

    def encode(self, value: T, what: str) -> Encoded:
        return codec.encode(self.dump(value, what))

    def decode(self, text: bytes, what: str) -> T:
        return self.load(codec.decode(text), what)

    def dump(self, value: T, what: str) -> dict[str, Any]:
        try:
            text = self._adapter.dump_json([value])
            [returned] = self._adapter.validate_json(text)
        except ValueError as error:
            raise UnsupportedValue(f"{what} cannot be stored: {error}") from error
        exact = []
        for path, part in _changed(value, returned, []):
            # What perdure has no form for, such as a `Path`, stays as the model was shown it.
            with suppress(UnsupportedValue):
                codec.encode(marked := self._classes.mark(part))
                exact.append([path, marked])
        return {"json": json.loads(text)[0]} | ({"exact": exact} if exact else {})

    def load(self, stored: dict[str, Any], what: str) -> T:
        try:
            values = self._adapter.validate_json(json.dumps([stored["json"]]))
            for path, marked in stored.get("exact", ()):
                _put(values, [0, *path], self._classes.restore(marked, what))
        except (AttributeError, LookupError, ValueError) as error:
            raise UnsupportedValue(
                f"{what} cannot be read as {self._type_name}: {error}"
            ) from error
        return values[0]


def _is_hosts(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and type(value).__module__.startswith("pydantic_ai.")


def _changed(given: Any, returned: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    # Only a field that is declared a float turns an int into one, and nothing is lost by that.
    same_type = type(given) is type(returned) or (type(given), type(returned)) == (int, float)
    if _is_hosts(given) and _is_hosts(returned):
        for name in (field.name for field in dataclasses.fields(given) if field.compare):
            yield from _changed(getattr(given, name), getattr(returned, name, None), [*path, name])
    elif same_type and type(given) is list and len(given) == len(returned):
        for index, item in enumerate(given):
            yield from _changed(item, returned[index], [*path, index])
    elif same_type and type(given) is dict and _same_keys(given, returned):
        for key, item in given.items():
            yield from _changed(item, returned[key], [*path, key])
    elif not same_type or type(given) is dict or given != returned:
        yield path, given


def _same_keys(given: dict[Any, Any], returned: dict[Any, Any]) -> bool:
    return given.keys() == returned.keys() and all(type(key) is str for key in given)


def _put(holder: Any, path: Path, value: Any) -> None:
    step, *rest = path
    if isinstance(holder, list | dict):
        if rest:
            _put(holder[step], rest, value)  # type: ignore[index]
        else:
            holder[step] = value  # type: ignore[index]
    elif not (_is_hosts(holder) and step in holder.__dataclass_fields__):
        raise LookupError(f"a {type(holder).__name__} has no field {step!r}")
    elif rest:
        _put(getattr(holder, str(step)), rest, value)
    else:
        object.__setattr__(holder, str(step), value)
