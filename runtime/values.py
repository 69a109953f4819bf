"""Decodes the users' values inside a record, on the caller's side of the link."""

from dataclasses import replace
from typing import Any

from perdure.persist.codec import decode


def decoded(record: Any) -> Any:
    values = {name: decode(text) for name, text in vars(record).items() if type(text) is bytes}
    return replace(record, **values)
