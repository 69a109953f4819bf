"""A writer for each kind of state. Each makes its writes 0, 1, 2… and can read them back.

The write that a kill cut short is made again in the next life, under the same idempotency key.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, cast

import orjson

from perdure.actors.core.records import Skill
from perdure.actors.pages.purging import ReadAudit
from perdure.actors.pages.surveys import GetStats
from perdure.api.runtime import Runtime
from perdure.chaos.violations import require
from perdure.engine import Engine
from perdure.persist.backend import Row

_YEAR_S = 365 * 24 * 3600
_PROJECT = "wiki"
_PURGE_EVERY = 5


def text_of(number: int) -> str:
    """Some are longer than a page of the disk."""
    return f"{number} " + "é" * (2500 if number % 16 == 15 else number % 7 * 10)


class Writer(ABC):
    kind: ClassVar[str]

    def __init__(self, rt: Runtime, name: str) -> None:
        self.rt = rt
        self.name = name
        self.agent = rt.agent(name)

    @abstractmethod
    async def write(self, number: int) -> None: ...

    @abstractmethod
    async def read(self) -> list[int]:
        """The numbers of the writes in the store, in the order that it has them."""

    def _numbers_in(self, texts: Iterable[str]) -> list[int]:
        numbers = []
        for text in texts:
            numbers.append(number := int(text.partition(" ")[0]))
            require(text == text_of(number), f"write {number} of {self.name} has changed")
        return numbers


class Memory(Writer):
    kind = "memory"

    async def write(self, number: int) -> None:
        await self.agent.remember(str(number), text_of(number))

    async def read(self) -> list[int]:
        return sorted(self._numbers_in((await self.agent.memory()).values()))


class OneKey(Writer):
    """Each write replaces the one before, and so stands for all of them."""

    kind = "key"

    async def write(self, number: int) -> None:
        await self.agent.remember("latest", number)

    async def read(self) -> list[int]:
        return list(range(await self.agent.recall("latest", -1) + 1))


class Log(Writer):
    kind = "log"

    async def write(self, number: int) -> None:
        await self.agent.append("log", text_of(number), idempotency_key=str(number))

    async def read(self) -> list[int]:
        return self._numbers_in(await self.agent.log("log"))


class Messages(Writer):
    kind = "messages"

    async def write(self, number: int) -> None:
        await self.rt.send(self.name, text_of(number), idempotency_key=str(number))

    async def read(self) -> list[int]:
        return self._numbers_in(message.body for message in await self.agent.messages())


class Tasks(Writer):
    kind = "tasks"

    async def write(self, number: int) -> None:
        await self.rt.assign(self.name, text_of(number), idempotency_key=str(number))

    async def read(self) -> list[int]:
        return self._numbers_in(task.body for task in await self.agent.tasks())


class Timers(Writer):
    kind = "timers"

    async def write(self, number: int) -> None:
        await self.agent.set_timer(str(number), text_of(number), delay=_YEAR_S)

    async def read(self) -> list[int]:
        return sorted(self._numbers_in(timer.body for timer in await self.agent.timers()))


class Skills(Writer):
    kind = "skills"

    async def write(self, number: int) -> None:
        skill = Skill(name=f"{self.name}-{number}", description=text_of(number), category=self.name)
        await self.rt.register_skill(skill)

    async def read(self) -> list[int]:
        own = [skill for skill in await self.rt.skills() if skill.category == self.name]
        return sorted(self._numbers_in(skill.description for skill in own))


class Clauses(Writer):
    kind = "clauses"

    async def write(self, number: int) -> None:
        await self.rt.kb(self.name).add(f"written({number}).", idempotency_key=str(number))

    async def read(self) -> list[int]:
        # From the rows, since starting Prolog would take longer than all the rest of a check.
        rows = await _rows(self.rt, f"kb/{self.name}/clause/")
        return [int(orjson.loads(text).removeprefix("written(").rstrip(").")) for _, text in rows]


class Page(Writer):
    """Puts a page, with the write's number as the actor, and now and then purges it."""

    kind = "page"

    async def write(self, number: int) -> None:
        wiki, path, key = self.rt.pages(_PROJECT), f"{self.name}.md", f"{self.name} {number}"
        await wiki.put(path, self._content(number), actor=str(number), idempotency_key=key)
        if (number + 1) % _PURGE_EVERY == 0:
            await wiki.purge(path, idempotency_key=f"purge {key}")

    async def read(self) -> list[int]:
        wiki, path = self.rt.pages(_PROJECT), f"/fs/{self.name}.md"
        if not (rows := await wiki.history(path)):
            return []
        page = await wiki.get(path)
        require(rows[0].current and rows[0].version == page.version, f"{path} is not its last put")
        for row in filter(lambda row: row.kept, rows):
            content = (await wiki.get(path, version=row.version)).content
            require(content == self._content(int(row.actor)), f"a version of {path} has changed")
        audits = await self.rt._link.call(ReadAudit(_PROJECT, limit=10**9))
        purges = sum(audit.path == path for audit in audits)
        require(purges <= len(rows) // _PURGE_EVERY, f"a purge of {path} was made twice")
        # A write whose purge is missing is not whole, and must not have been acknowledged.
        return [int(row.actor) for row in reversed(rows)][: (purges + 1) * _PURGE_EVERY - 1]

    def _content(self, number: int) -> str:
        """There are few contents, so the pages share some."""
        return text_of(number % 17)


async def check_page_contents(rt: Runtime) -> None:
    """The project keeps, and counts, just the bytes that some page's history can read."""
    stored = {key.rpartition("/")[2] for key, _ in await _rows(rt, f"pages/{_PROJECT}/content/")}
    wiki = rt.pages(_PROJECT)
    sizes: dict[str | None, int] = {}
    for entry in await wiki.list():
        rows = await wiki.history(entry.path)
        sizes |= {row.version: row.size_bytes or 0 for row in rows if row.kept}
    require(stored == sizes.keys(), "the stored contents are not those that the pages name")
    if sizes:
        used = (await rt._link.call(GetStats(_PROJECT))).bytes_used
        require(used == sum(sizes.values()), "the project's size is not that of its contents")


async def _rows(rt: Runtime, prefix: str) -> list[Row]:
    # Only under trio is the link the engine itself.
    return await cast(Engine, rt._link).backend.scan(prefix)
