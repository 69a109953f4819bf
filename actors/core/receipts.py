"""Idempotency keys: a receipt, written in the operation's own change, answers its repeats."""

import dataclasses
import hashlib
from typing import Any

import orjson

from perdure.actors.core.machine import Machine
from perdure.actors.core.operation import Continue, Forward, Operation, Refuse, Wait
from perdure.actors.core.retention import Retained
from perdure.persist.errors import Conflict
from perdure.persist.values import codec, records
from perdure.persist.values.records import Encoded

# A repeat may differ in these: its span is another, or it was first made by an earlier release.
_NO_CONTENT = ("trace", "keep_reply")


@dataclasses.dataclass
class Receipt:
    digest: str
    result: Encoded


async def apply_once(op: Operation[Any], key: str, machine: Machine) -> Any:
    receipts, digest = Retained(machine, "receipt"), _digest(op)
    if text := await receipts.get(key):
        receipt = records.load(text, Receipt)
        if receipt.digest != digest and receipt.digest != _digest(op, as_in_format_2=True):
            raise Conflict(f"the idempotency key {key!r} was already used for other content")
        return records.load(receipt.result, op.spec.result_type)
    return await apply_for_receipt(op, (key, digest), machine)


async def apply_for_receipt(op: Operation[Any], receipt: tuple[str, str], machine: Machine) -> Any:
    outcome, (key, digest) = await op.apply(machine), receipt
    if isinstance(outcome, Continue):
        outcome.receipt = receipt
    elif not isinstance(outcome, Wait | Forward | Refuse):
        text = records.dump(Receipt(digest, records.dump(outcome)))
        await Retained(machine, "receipt").put(key, text)
    return outcome


def _digest(op: Any, *, as_in_format_2: bool = False) -> str:
    """In format 2 the order of a dict counted, unless its keys were text."""
    # A repeat may come by another route, on which a delay of 5 becomes 5.0, and a list a tuple.
    op = records.load(records.dump_arguments(op), type(op))
    # Defaults are left out, so that a digest outlives an upgrade that adds an argument.
    # So is the trace, since a repeat comes from another span.
    given = {
        field.name: value
        for field in dataclasses.fields(op)
        if (value := getattr(op, field.name)) != field.default and field.name not in _NO_CONTENT
    }
    # Classes do not count: a repeat may come as plain JSON, and format 2 had no marks.
    form = codec.plain if as_in_format_2 else lambda text: codec.canonical(codec.plain(text))
    content = orjson.loads(records.dump_with(form, [op.spec.name, given]))
    return hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]
