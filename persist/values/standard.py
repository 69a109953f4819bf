"""Types of the standard library that are stored as a simpler value, and come back as themselves."""

import ipaddress
import pathlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

from perdure.persist.values.marks import STANDARD, Kind

_FACTORIES = {
    cls.__name__: cls for cls in (list, dict, set, tuple, int, float, str, bool, deque, Counter)
}


class Form(NamedTuple):
    cls: type
    # The type of the simpler value.
    simple: type
    build: Callable[..., Any]
    # What `build` needs besides the simpler value.
    details: Callable[[Any], dict[str, Any]] = lambda _: {}

    @property
    def kind(self) -> Kind:
        return Kind(STANDARD, self.cls.__name__)

    def take_apart(self, value: Any) -> tuple[Any, dict[str, Any]]:
        return self.simple(value), self.details(value)

    def put_together(self, data: Any, details: dict[str, Any]) -> Any:
        if type(data) is not self.simple:
            raise TypeError(f"a {self.cls.__name__} is not made from a {type(data).__name__}")
        return self.build(data, **details)


def _fraction(text: str) -> Fraction:
    # `Fraction(text)` would spend minutes on "1e999999999".
    return Fraction(*map(int, text.split("/")))


def _bound_of(queue: deque[Any]) -> dict[str, Any]:
    return {} if queue.maxlen is None else {"maxlen": queue.maxlen}


def _factory_of(mapping: defaultdict[Any, Any]) -> dict[str, Any]:
    if (factory := mapping.default_factory) is None:
        return {}
    if factory not in _FACTORIES.values():
        raise ValueError(f"the factory of a defaultdict must be one of {', '.join(_FACTORIES)}")
    return {"factory": factory.__name__}


def _defaultdict(items: dict[Any, Any], factory: str | None = None) -> defaultdict[Any, Any]:
    return defaultdict(None if factory is None else _FACTORIES[factory], items)


_FROM_TEXT = (
    complex,
    pathlib.PosixPath,
    pathlib.PurePosixPath,
    pathlib.PureWindowsPath,
    ipaddress.IPv4Address,
    ipaddress.IPv4Interface,
    ipaddress.IPv4Network,
    ipaddress.IPv6Address,
    ipaddress.IPv6Interface,
    ipaddress.IPv6Network,
)

FORMS = {
    form.cls: form
    for form in (
        *(Form(cls, str, cls) for cls in _FROM_TEXT),
        Form(Fraction, str, _fraction),
        Form(bytearray, bytes, bytearray),
        Form(deque, list, deque, _bound_of),
        Form(OrderedDict, dict, OrderedDict),
        Form(Counter, dict, Counter),
        Form(defaultdict, dict, _defaultdict, _factory_of),
    )
}

NAMED = {cls.__name__: form for cls, form in FORMS.items()}
