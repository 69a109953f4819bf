"""perdure's own dataclasses, to and from JSON text. Users' values inside them stay encoded."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NewType, TypeVar, dataclass_transform

import cattrs
import orjson

T = TypeVar("T")

# A user's value as JSON text, in the codec's tagged form.
Encoded = NewType("Encoded", bytes)

# JSON text that a worker writes for itself, and that the runtime keeps without reading.
Opaque = NewType("Opaque", bytes)

NULL = Encoded(b"null")


def dump(record: object) -> Encoded:
    # orjson leaves 4 KB allocated behind each result; rows are kept, so they get a copy that fits.
    return orjson.dumps(record, orjson.Fragment, orjson.OPT_APPEND_NEWLINE)[:-1]  # type: ignore[return-value]


@dataclass_transform(kw_only_default=True)
def sparse(cls: type[T]) -> type[T]:
    """A dataclass that holds, and so stores, only the fields that it was given."""

    def keep(self: T, **given: Any) -> None:
        self.__dict__ = given

    cls.__init__ = keep  # type: ignore[method-assign,assignment]
    return dataclass(cls, init=False, kw_only=True)


def dump_with(form: Callable[[bytes], bytes], record: object) -> bytes:
    """As `dump`, with each user's value in the record put through `form`."""
    return orjson.dumps(record, default=lambda text: orjson.Fragment(form(text)))


def dump_arguments(record: object) -> bytes:
    """The checks on arguments let subclasses of `str` and `tuple` pass, such as enums."""
    return orjson.dumps(
        record,
        default=lambda part: list(part) if isinstance(part, tuple) else orjson.Fragment(part),
        option=orjson.OPT_NON_STR_KEYS,
    )


_converter = cattrs.Converter(detailed_validation=False)
_converter.register_structure_hook_func(
    lambda t: t in (Encoded, Opaque), lambda value, _: dump(value)
)
_converter.register_structure_hook(type(None), lambda value, _: None)


def structure(parsed: Any, as_type: type[T]) -> T:
    return _converter.structure(parsed, as_type)


def load(text: bytes, as_type: type[T]) -> T:
    return _converter.structure(orjson.loads(text), as_type)
