"""The handle of one agent."""

from collections.abc import Sequence
from typing import Any

from perdure.actors import inbox, lifecycle, memory, tasks
from perdure.actors.records import AgentInfo, Message, Task
from perdure.links import Link
from perdure.persist.codec import decode, encode
from perdure.values import decoded


class Agent:
    """Get one from `Runtime.spawn` or `Runtime.agent`. A write returns once it is synced."""

    def __init__(self, link: Link, name: str) -> None:
        self._link = link
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<perdure.Agent {self._name!r}>"

    async def info(self) -> AgentInfo:
        """Its profile and counters, and how much waits for it."""
        info: AgentInfo = decoded(await self._link.call(lifecycle.GetAgent(self._name)))
        return info

    async def update(
        self,
        *,
        skills: Sequence[str] | None = None,
        role: str | None = None,
        label: str | None = None,
    ) -> None:
        await self._link.call(lifecycle.UpdateAgent(self._name, skills, role, label))

    async def remember(self, key: str, value: Any, *, idempotency_key: str | None = None) -> None:
        await self._link.call(memory.Remember(self._name, key, encode(value), idempotency_key))

    async def recall(self, key: str, default: Any = None, *, as_type: Any = None) -> Any:
        found = await self._link.call(memory.Recall(self._name, key))
        return decode(found[key], as_type, what=f"the key {key!r}") if found else default

    async def forget(self, key: str, *, idempotency_key: str | None = None) -> None:
        await self._link.call(memory.Forget(self._name, key, idempotency_key))

    async def memory(self) -> dict[str, Any]:
        found = await self._link.call(memory.ReadMemory(self._name))
        return {key: decode(text) for key, text in found.items()}

    async def append(self, log: str, value: Any, *, idempotency_key: str | None = None) -> None:
        await self._link.call(memory.Append(self._name, log, encode(value), idempotency_key))

    async def log(self, name: str, *, last: int | None = None, as_type: Any = None) -> list[Any]:
        """A log's entries, oldest first. `as_type` is the type of one entry."""
        entries = await self._link.call(memory.ReadLog(self._name, name, last))
        return [decode(text, as_type, what=f"an entry of {name!r}") for text in entries]

    async def evolve(self, data: Any, *, idempotency_key: str | None = None) -> None:
        """Replace the evolution data."""
        await self._link.call(memory.Evolve(self._name, encode(data), idempotency_key))

    async def evolution(self, *, as_type: Any = None) -> Any:
        text = await self._link.call(memory.ReadEvolution(self._name))
        return decode(text, as_type, what="the evolution data")

    async def messages(self, *, limit: int | None = None) -> list[Message]:
        """The messages that wait, oldest first. Removes nothing."""
        return [*map(decoded, await self._link.call(inbox.ListMessages(self._name, limit=limit)))]

    async def tasks(self, *, limit: int | None = None) -> list[Task]:
        """The tasks that wait in its own queue, oldest first. Removes nothing."""
        return [*map(decoded, await self._link.call(tasks.ListTasks(self._name, limit=limit)))]
