"""The `session` store: an agent's memory, with paths for keys. It keeps no versions."""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from perdure.actors.agents.agent import MAILBOX_KIND
from perdure.actors.agents.memory import ReadMemory, Recall, Remember
from perdure.actors.agents.spawning import Spawn
from perdure.actors.core.checks import check_name
from perdure.actors.history.erasing import Forget
from perdure.actors.pages.browsing import LISTING_MAX, Listing
from perdure.actors.pages.paths import ROOT
from perdure.actors.pages.records import PAGE_BYTES_MAX, Child
from perdure.compat.agent_hub.replies import full_path
from perdure.links.link import Link
from perdure.persist.errors import Conflict, Invalid, NotFound, TooLarge
from perdure.persist.values.codec import decode, encode
from perdure.persist.values.records import Encoded
from perdure.values import as_text

_VALUES = "/kv"
# Memory is listed with its values, so only this many are held at once.
_BATCH = 64


def session_path(given: str) -> str:
    """As a page's path, but it may also be under /kv."""
    if not (given + "/").startswith(_VALUES + "/"):
        return full_path(given)
    return _VALUES + full_path(given.removeprefix(_VALUES).lstrip("/")).removeprefix(ROOT)


def _key(given: str) -> str:
    if (path := session_path(given)) in (ROOT, _VALUES):
        raise Invalid(f"the path {given!r:.80} names no entry")
    return path


def _text(value: Encoded) -> str:
    """Other interfaces can put any value under such a key."""
    return as_text(decode(value)).encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class SessionStore:
    link: Link
    agent: str

    def citation(self, path: str) -> str:
        return f"agent:{quote(self.agent, safe='')}{_key(path)}"

    async def read(self, path: str) -> str:
        key = _key(path)
        with suppress(NotFound):
            if found := await self.link.call(Recall(self.agent, key)):
                return _text(found[key])
        raise NotFound(f"the session store of {self.agent!r} has no {key}")

    async def write(self, path: str, content: str, idempotency_key: str | None) -> None:
        check_name(content, "content", len(content))
        if (size := len(content.encode())) > PAGE_BYTES_MAX:
            raise TooLarge(f"the content is {size:,} bytes; the limit is 1 MiB")
        remember = Remember(self.agent, _key(path), encode(content), idempotency_key)
        try:
            await self.link.call(remember)
        except NotFound:
            # No behavior runs a mailbox, and a later spawn of any kind takes it over.
            with suppress(Conflict):
                await self.link.call(Spawn(self.agent, MAILBOX_KIND))
            await self.link.call(remember)

    async def delete(self, path: str, idempotency_key: str | None) -> None:
        # With a key, what is missing may have been removed by this very call.
        if idempotency_key is None:
            await self.read(path)
        await self.link.call(Forget(self.agent, _key(path), idempotency_key))

    async def list(self, path: str, after: str | None) -> Listing:
        directory, children = session_path(path), {}
        for key, size in (await self._sizes()).items():
            if key == directory:
                children[key] = Child(key, "file", size)
            elif key.startswith(directory + "/"):
                name, deeper, _ = key.removeprefix(directory + "/").partition("/")
                child = f"{directory}/{name}"
                children[child] = Child(child, "dir") if deeper else Child(child, "file", size)
        if not children and directory not in (ROOT, _VALUES):
            raise NotFound(f"the session store of {self.agent!r} has no directory {directory}")
        rest = [children[child] for child in sorted(children) if child > (after or "")]
        return Listing(rest[:LISTING_MAX], len(rest) > LISTING_MAX)

    async def _sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        after = None
        with suppress(NotFound):
            while found := await self.link.call(ReadMemory(self.agent, after, _BATCH)):
                sizes |= {k: len(_text(v).encode()) for k, v in found.items() if k[:1] == "/"}
                after = [*found][-1]
        return sizes
