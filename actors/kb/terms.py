"""Python values on their way into a goal. A compound term is {"functor": …, "args": […]}."""

from typing import Any

from perdure.persist.errors import Invalid, UnsupportedValue
from perdure.persist.values.codec import decode, is_unicode
from perdure.persist.values.records import NULL, Encoded


def bindings_of(encoded: Encoded) -> list[tuple[str, Any]]:
    """As janus passes them on, where a pair becomes `Key-Value`."""
    if encoded == NULL:
        return []
    given = decode(encoded)
    if not isinstance(given, dict) or not all(type(n) is str and is_unicode(n) for n in given):
        raise Invalid("bindings must map the names of variables to values")
    return [(name, _term(value, name)) for name, value in given.items()]


def _term(value: Any, name: str) -> Any:
    match value:
        case bool():
            return str(value).lower()
        case int() | float():
            return value
        case str() if is_unicode(value):
            return value
        case list() | tuple():
            return [_term(item, name) for item in value]
        case {"functor": str(functor), "args": list(args) | tuple(args)} if len(value) == 2:
            return _term(functor, name), _term(args, name)
    raise UnsupportedValue(
        f"{name} cannot be bound to {value!r:.60}; use text, a number, a list or a Term"
    )
