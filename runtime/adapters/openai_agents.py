"""Sessions for the OpenAI Agents SDK. Each is a list in the memory of an agent of its own."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agents.items import TResponseInputItem
from agents.memory import (
    SessionABC,
    SessionSettings,
    coerce_session_settings,
    resolve_session_limit,
)

from perdure.actors.agents.termination import DeleteAgent
from perdure.actors.core.checks import check_name
from perdure.actors.structures.batches import EditMemory
from perdure.actors.structures.item_lists import PopItem, PushItems, ReadItems
from perdure.adapters.bridge import link_of
from perdure.adapters.classes import Classes
from perdure.adapters.durable.openai_agents import durable
from perdure.adapters.durable.searching import search_memory
from perdure.adapters.shielding import ShieldedLink
from perdure.persist.errors import Conflict, Invalid, NotFound
from perdure.persist.values.codec import decode
from perdure.persist.values.records import Encoded

__all__ = ["PerdureSession", "durable", "search_memory"]

KIND = "openai-session"
VERSION = 1


class PerdureSession(SessionABC):
    """Pass it as `Runner.run(agent, input, session=...)`. It holds no state and needs no closing.

    `classes` gives the class for a stored name, after a class was moved or renamed.
    """

    def __init__(
        self,
        runtime: Any,
        session_id: str,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        classes: Mapping[str, type] | None = None,
    ) -> None:
        check_name(session_id, "session_id", 1000)
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or SessionSettings())
        self._link = ShieldedLink(link_of(runtime))
        self._classes = Classes(classes)

    @property
    def _agent(self) -> str:
        return f"{KIND}:{self.session_id}"

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The last `limit` items, oldest first. A negative one gives all, as in `SQLiteSession`."""
        last = resolve_session_limit(limit, self.session_settings)
        if isinstance(last, int) and last < 0:
            last = None
        return self._decode(await self._link.call(ReadItems(self._agent, last, VERSION)))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Append them all or none, with no other writer's in between."""
        if encoded := [self._classes.encode(item) for item in items]:
            await self._link.call(PushItems(self._agent, encoded, KIND, VERSION))

    async def pop_item(self) -> TResponseInputItem | None:
        # Read first, so that an item whose class is missing is not lost to the error.
        await self.get_items(1)
        popped = self._decode(await self._link.call(PopItem(self._agent, VERSION)))
        return popped[0] if popped else None

    async def clear_session(self) -> None:
        """Delete the items, and the agent that held them."""
        with suppress(NotFound):
            await self._link.call(DeleteAgent(self._agent))

    async def trim(self, keep: int) -> int:
        """Delete the whole turns that end before the last `keep` items. Returns how many items."""
        if type(keep) is not int or keep < 1:
            raise Invalid(f"keep must be a whole number above 0, not {keep!r:.60}")
        while True:
            found = await self._link.call(ReadItems(self._agent, None, VERSION))
            keys = list(found)
            if not (cut := _last_cut([*map(decode, found.values())], len(keys) - keep)):
                return 0
            # It is refused if the session was popped or cleared down to there meanwhile.
            first_kept = {keys[cut]: found[keys[cut]]}
            with suppress(Conflict):
                await self._link.call(EditMemory(self._agent, forget=keys[:cut], expect=first_kept))
                return cut

    def _decode(self, found: dict[str, Encoded]) -> list[TResponseInputItem]:
        return [
            self._classes.decode(text, f"{key} of the session {self.session_id!r}")
            for key, text in found.items()
        ]


def _last_cut(items: list[dict[str, Any]], index_max: int) -> int:
    """The last place up to `index_max` where a user speaks and no tool call awaits its output."""
    ends = {item.get("call_id"): index for index, item in enumerate(items)}
    cut = open_until = 0
    for index, item in enumerate(items[: max(0, index_max + 1)]):
        if item.get("role") == "user" and index > open_until:
            cut = index
        if item.get("call_id") is not None:
            open_until = max(open_until, ends[item["call_id"]])
    return cut
