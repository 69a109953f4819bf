"""An agent's conversation. Its log is the truth, and evolve.md is a copy for people and for dal."""

import logging
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from anyio import to_thread

from perdure.adapters.durable.run import text_of
from perdure.api.turns.turn import Turn
from perdure.llm import evolve, evolve_file, prompt
from perdure.llm.config import Config
from perdure.llm.evolve import Exchange

logger = logging.getLogger("perdure")

_LOG = "conversation"
_EARLIER_MAX = 5
_QUERY_CHARS_MAX = 2000


class Conversations:
    """The file is read once, so an agent does not inherit what the others have said since."""

    def __init__(self, path: Path, config: Config) -> None:
        self._path = path
        self._count_max = config.exchanges_max
        self._recent = partial(
            prompt.recent, count_max=config.exchanges_max, chars_max=config.history_chars_max
        )
        found = evolve_file.read(path)
        self.context = evolve.Context(self._recent(found.exchanges), found.notes, found.summary)

    async def resume(self, turn: Turn) -> list[Exchange]:
        """The recent exchanges. An agent that has none takes over those of the file."""
        if entries := await turn.log(_LOG, last=self._count_max):
            return self._recent(entries)

        async def inherit() -> list[Exchange]:
            return self.context.exchanges

        # Saved, since after a crash the file may already hold this very turn.
        inherited: list[Exchange] = await turn.once("history", inherit)
        for exchange in inherited:
            turn.append(_LOG, exchange)
        return inherited

    async def earlier(self, turn: Turn, recent: list[Exchange], query: str) -> list[str]:
        """Of the exchanges before the recent ones, those that best match, best first."""
        if len(await turn.log(_LOG, last=len(recent) + 1)) <= len(recent):
            return []
        query = query[:_QUERY_CHARS_MAX]
        found = await turn.search(query, limit=len(recent) + _EARLIER_MAX, logs=[_LOG])
        exchanges = (self._recent([match.value]) for match in found)
        older = (each for own in exchanges for each in own if each not in recent)
        return [prompt.excerpt(each, query) for each in islice(older, _EARLIER_MAX)]

    def note_reply(self, turn: Turn) -> None:
        text = f"Reply from {turn.sender or 'a task'}: {text_of(turn.body)}"
        turn.append(_LOG, Exchange(at=_now(), sender=turn.sender, user=text, agent=None))

    async def record(self, turn: Turn, answer: str) -> None:
        """The file cannot join the commit, so a later attempt looks for its entry before adding it.

        It looks only past the point where the file ended, since an older entry may read the same.
        """
        is_first = False

        async def mark() -> dict[str, Any]:
            nonlocal is_first
            is_first = True
            return {"at": _now(), "end": await to_thread.run_sync(evolve_file.size_of, self._path)}

        marked = await turn.once("evolve", mark)
        asked = prompt.input_text(turn.body, turn.source)
        exchange = Exchange(at=marked["at"], sender=turn.sender, user=asked, agent=answer)
        turn.append(_LOG, exchange)
        append = partial(
            evolve_file.append,
            self._path,
            evolve.entry(exchange),
            header=evolve.header(turn.agent_name, datetime.now(UTC)),
            unless_after=None if is_first else marked["end"],
        )
        try:
            await to_thread.run_sync(append)
        except OSError as error:
            logger.warning(
                "%s lacks an exchange of %s, which only the agent's log now holds: %s",
                self._path,
                turn.agent_name,
                error,
            )


def _now() -> str:
    return datetime.now(UTC).strftime(evolve.TIME_FORMAT)
