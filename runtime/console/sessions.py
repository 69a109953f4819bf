"""Who is signed in. Sessions are held in memory, so a restart ends them all."""

import hmac
import secrets
from dataclasses import dataclass, field

from cachetools import TTLCache

from perdure.actors.pages.records import HUMAN
from perdure.http.access import Caller
from perdure.http.guard import Policy, identify
from perdure.links.link import Link
from perdure.persist.errors import NotAllowed, TooLarge

IDLE_S_MAX = 12 * 3600
SESSIONS_MAX = 10_000


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def is_same(given: str, secret: str) -> bool:
    return bool(secret) and hmac.compare_digest(given.encode(), secret.encode())


@dataclass
class Session:
    # The token or the link's key. It is checked at each request, so that a revocation ends this.
    secret: str = field(repr=False)
    caller: Caller
    id: str = field(default_factory=new_secret, repr=False)
    csrf: str = field(default_factory=new_secret, repr=False)
    # What the last action did, for the screen that follows it.
    notice: str | None = None


class Sessions:
    def __init__(self, link: Link, policy: Policy) -> None:
        self._link = link
        self._policy = policy
        self._by_id: TTLCache[str, Session] = TTLCache(SESSIONS_MAX, IDLE_S_MAX)
        # Of the sign-in link. It is no bearer token, and opens nothing but the console.
        self.key = new_secret()

    async def _identify(self, secret: str) -> Caller | None:
        if is_same(secret, self.key):
            return Caller("admin", HUMAN)
        try:
            return await identify(secret, self._link, self._policy)
        except (NotAllowed, TooLarge):
            return None

    async def begin(self, secret: str) -> Session | None:
        if (caller := await self._identify(secret)) is None:
            return None
        session = Session(secret, caller)
        self._by_id[session.id] = session
        return session

    async def find(self, session_id: str) -> Session | None:
        if (session := self._by_id.get(session_id)) is None:
            return None
        # Storing it again restarts its idle time.
        self._by_id[session_id] = session
        if await self._identify(session.secret) is None:
            self.end(session_id)
            return None
        return session

    def end(self, session_id: str) -> None:
        self._by_id.pop(session_id, None)
