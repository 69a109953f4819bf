"""Who is signed in. Sessions are in the store, so they hold on every node and over a restart."""

import hmac
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cachetools import TTLCache

from perdure.actors.pages.records import HUMAN
from perdure.actors.registry import sign_ins
from perdure.actors.registry.sign_ins import IDLE_S_MAX, SIGN_INS_MAX, SignedIn, SignIn
from perdure.actors.registry.tokens import digest_of
from perdure.http.access import Caller
from perdure.http.guard import Policy
from perdure.links.link import Link
from perdure.persist.errors import Error, StoreUnavailable

# The time of the last use is saved this seldom, so that to look at a screen is no write.
_RENEWAL_S = 600


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def is_same(given: str, secret: str) -> bool:
    return bool(secret) and hmac.compare_digest(given.encode(), secret.encode())


def _derived(session_id: str, text: str) -> str:
    """The store has no session's id, so it gives no means to test guesses at `text`."""
    return hmac.new(session_id.encode(), text.encode(), "sha256").hexdigest()


@dataclass
class Session:
    id: str = field(repr=False)
    caller: Caller
    # What the last action did, for the screen that follows it.
    notice: str | None = None

    @property
    def csrf(self) -> str:
        return _derived(self.id, "csrf")


class Sessions:
    def __init__(self, link: Link, policy: Policy) -> None:
        self._link = link
        self._admin_token = policy.admin_token or ""
        # An operator needs the console most when the store fails. So this node keeps, by digest,
        # the sessions that could not be saved, and what it last read of the others.
        self._unsaved: TTLCache[str, SignIn] = TTLCache(SIGN_INS_MAX, IDLE_S_MAX)
        self._last_read: TTLCache[str, SignedIn] = TTLCache(SIGN_INS_MAX, IDLE_S_MAX)
        # Of the sign-in link, until it is used. It opens nothing but the console.
        self.key = new_secret()

    async def begin_by_link(self, key: str) -> str | None:
        """Gives the new session's id."""
        if not is_same(key, self.key):
            return None
        self.key = ""
        return await self._begin(new_secret(), SignIn("link", "", time.time()))

    async def begin_by_token(self, secret: str) -> str | None:
        session_id = new_secret()
        if is_same(secret, self._admin_token):
            sign_in = SignIn("admin-token", _derived(session_id, secret), time.time())
        else:
            sign_in = SignIn("token", digest_of(secret), time.time())
            found = await self._link.call(sign_ins.FindSignIn(digest_of(session_id), sign_in))
            if found is None or found.token is None:
                return None
        return await self._begin(session_id, sign_in)

    async def _begin(self, session_id: str, sign_in: SignIn) -> str:
        digest = digest_of(session_id)
        try:
            await self._link.call(sign_ins.BeginSignIn(digest, sign_in))
        except Error:
            self._unsaved[digest] = sign_in
        self._last_read[digest] = SignedIn(sign_in, None)
        return session_id

    async def find(self, session_id: str) -> Session | None:
        """Its token is checked each time, so that a revocation ends it."""
        digest, now = digest_of(session_id), time.time()
        found = await self._read(digest)
        if found is None or found.sign_in.is_idle(now):
            return None
        if (caller := self._caller(session_id, found)) is None:
            return None
        if now - found.sign_in.used_at > _RENEWAL_S:
            renewed = replace(found.sign_in, used_at=now)
            if digest in self._unsaved:
                self._unsaved[digest] = renewed
            with suppress(Error):
                await self._link.call(sign_ins.RenewSignIn(digest, renewed))
        return Session(session_id, caller)

    async def _read(self, digest: str) -> SignedIn | None:
        try:
            found = await self._link.call(sign_ins.FindSignIn(digest, self._unsaved.get(digest)))
        except StoreUnavailable:
            known = self._last_read.get(digest)
            # A stored token may have been revoked since.
            if known is None or known.sign_in.by == "token":
                raise
            return known
        self._last_read.pop(digest, None)
        if found is not None:
            self._last_read[digest] = found
        return found

    def _caller(self, session_id: str, found: SignedIn) -> Caller | None:
        if (token := found.token) is not None:
            return Caller(token.role, token.name, token.projects)
        by, proof = found.sign_in.by, found.sign_in.proof
        is_admin = by == "link" or (
            by == "admin-token" and is_same(proof, _derived(session_id, self._admin_token))
        )
        return Caller("admin", HUMAN) if is_admin else None

    async def end(self, session_id: str) -> None:
        digest = digest_of(session_id)
        self._last_read.pop(digest, None)
        if self._unsaved.pop(digest, None) is None:
            await self._link.call(sign_ins.EndSignIn(digest))
