"""Where in an inbox each message is. It is in memory alone, and made once somebody asks."""

import orjson

from perdure.actors.core.machine import Rows
from perdure.persist import keys


class InboxIndex:
    def __init__(self, rows: Rows, prefix: str) -> None:
        self._rows = rows
        self._prefix = prefix + "inbox/"
        self._numbers: dict[str, int] = {}
        # The messages before this number have been read.
        self._end = 0

    async def find(self, message_id: str, head: int, tail: int) -> str | None:
        """The key of its row, if it is among the numbers from `head` up to `tail`."""
        if len(self._numbers) > 2 * (tail - head):
            self._numbers = {id: n for id, n in self._numbers.items() if n >= head}
        self._end = max(self._end, head)
        while self._numbers.get(message_id, -1) < head:
            if self._end >= tail:
                return None
            after = self._key(self._end - 1) if self._end else None
            page, last = await self._rows.page(self._prefix, after=after)
            self._numbers |= {orjson.loads(text)["id"]: int(key[-15:]) for key, text in page}
            self._end = tail if last is None else int(last[-15:]) + 1
        return self._key(self._numbers[message_id])

    def _key(self, number: int) -> str:
        return self._prefix + keys.counter(number)
