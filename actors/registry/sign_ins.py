"""Who is signed in to the console. Only a hash of each session's id is stored."""

from dataclasses import dataclass
from typing import Literal

from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import read_record
from perdure.actors.core.operation import Operation, step
from perdure.actors.registry.tokens import ForTokens, Token, Tokens, token_key

IDLE_S_MAX = 12 * 3600
SIGN_INS_MAX = 10_000

_PREFIX = f"{Tokens.prefix_of()}sign-in/"


@dataclass(frozen=True)
class SignIn:
    by: Literal["link", "token", "admin-token"]
    # What ties it to its token, and cannot be used in the token's place.
    proof: str
    used_at: float

    def is_idle(self, now: float) -> bool:
        return now - self.used_at >= IDLE_S_MAX


@dataclass(frozen=True)
class SignedIn:
    sign_in: SignIn
    # None if it was not by a stored token, or that was revoked.
    token: Token | None


@step("sign_in", writes=True)
class BeginSignIn(ForTokens[None]):
    """Also removes those that are idle, and the oldest of too many."""

    digest: str
    sign_in: SignIn

    async def apply(self, tokens: Tokens) -> None:
        others = {k: read_record(k, text, SignIn) for k, text in await tokens.rows.scan(_PREFIX)}
        newest_first = sorted(others, key=lambda key: -others[key].used_at)
        for place, key in enumerate(newest_first, 1):
            if place >= SIGN_INS_MAX or others[key].is_idle(self.sign_in.used_at):
                tokens.rows.delete(key)
        tokens.rows.save(_PREFIX + self.digest, self.sign_in)


@step("sign_in", writes=True)
class RenewSignIn(ForTokens[None]):
    digest: str
    sign_in: SignIn

    async def apply(self, tokens: Tokens) -> None:
        # It may have been ended meanwhile, through another node.
        if await tokens.rows.get(_PREFIX + self.digest) is not None:
            tokens.rows.save(_PREFIX + self.digest, self.sign_in)


@step("sign_in", writes=True)
class EndSignIn(ForTokens[None]):
    digest: str

    async def apply(self, tokens: Tokens) -> None:
        tokens.rows.delete(_PREFIX + self.digest)


@step("sign_in")
class FindSignIn(Operation[SignedIn | None]):
    digest: str
    # One that the store could not take, and of which only the token is to be looked up.
    unsaved: SignIn | None = None

    # With no actor, so that an operator stays signed in while the store is being recovered.
    async def perform(self, system: JobContext) -> SignedIn | None:
        sign_in, token = self.unsaved, None
        if text := await system.backend.get(key := _PREFIX + self.digest):
            sign_in = read_record(key, text, SignIn)
        if sign_in is None:
            return None
        if sign_in.by == "token" and (
            text := await system.backend.get(key := token_key(sign_in.proof))
        ):
            token = read_record(key, text, Token)
        return SignedIn(sign_in, token)
