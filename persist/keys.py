"""Row keys: escaped segments joined by `/`, compared bytewise.

An escaped segment holds no `/`, so the keys under a prefix are exactly those of one owner. It
holds no quote, backslash or control character either, so a key stands in JSON as it is.
"""

import re
from urllib.parse import unquote

_LAST = "\U0010ffff"
_UNSAFE = re.compile(r'[%/"\\\x00-\x1f\x7f]')


def escape(text: str) -> str:
    return text if text.isalnum() else _UNSAFE.sub(_percent, text)


def _percent(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"


def unescape(segment: str) -> str:
    return unquote(segment)


def counter(number: int) -> str:
    """A segment of fixed width, so that keys sort as their numbers do."""
    return str(number).zfill(15)


def end_of(prefix: str) -> str:
    """The first key after all those that begin with `prefix`."""
    if not (prefix := prefix.rstrip(_LAST)):
        return _LAST
    # No key holds a surrogate.
    return prefix[:-1] + chr(0xE000 if prefix[-1] == "\ud7ff" else ord(prefix[-1]) + 1)
