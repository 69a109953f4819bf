"""Bearer tokens. Only a hash of each is stored."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from perdure.actors.core.context import JobContext
from perdure.actors.core.machine import Singleton, read_record
from perdure.actors.core.operation import Address, Operation, Role, operation
from perdure.persist.errors import Conflict, Invalid, NotAllowed, NotFound

R = TypeVar("R")

# An approver stands beside the ranks: it may list and decide approvals, and nothing else.
TokenRole = Literal[Role, "approver"]


@dataclass(frozen=True)
class Token:
    name: str
    role: TokenRole
    created_at: float
    # None is every project.
    projects: Sequence[str] | None = None


class Tokens(Singleton):
    table = "tokens"

    async def load(self) -> None:
        found = await self.rows.scan(token_key(""))
        self.by_key = {key: read_record(key, text, Token) for key, text in found}


def token_key(digest: str) -> str:
    return f"{Tokens.prefix_of()}sha256/{digest}"


def digest_of(secret: str) -> str:
    # A secret is 256 random bits, so a fast hash is as hard to reverse as a slow one.
    return hashlib.sha256(secret.encode()).hexdigest()


def _key_of(secret: str) -> str:
    return token_key(digest_of(secret))


class ForTokens(Operation[R]):
    def owner(self) -> Address:
        return Tokens, ""


@operation("create_token", "admin", command="token create")
class CreateToken(ForTokens[str]):
    """Create a bearer token. It is shown this once. With `projects`, it reaches no others.

    An approver may list and decide approvals, and nothing else.
    """

    name: str
    role: TokenRole = "member"
    projects: Sequence[str] = ()

    async def apply(self, tokens: Tokens) -> str:
        if self.projects and self.role == "admin":
            raise Invalid(
                "an admin can back up the whole store, so it cannot be limited to projects"
            )
        if self.projects and self.role == "approver":
            raise Invalid("an approver reaches no pages, so it cannot be given projects")
        if any(token.name == self.name for token in tokens.by_key.values()):
            raise Conflict(f"there is already a token named {self.name!r}; revoke it first")
        secret = "perdure_" + secrets.token_urlsafe(32)
        token = tokens.by_key[_key_of(secret)] = Token(
            self.name, self.role, tokens.node.now(), self.projects or None
        )
        tokens.rows.save(_key_of(secret), token)
        return secret


@operation("list_tokens", "admin", writes=False, command="token list")
class ListTokens(ForTokens[list[Token]]):
    """List the tokens' names and roles."""

    async def apply(self, tokens: Tokens) -> list[Token]:
        return sorted(tokens.by_key.values(), key=lambda token: token.name)


@operation("revoke_token", "admin", command="token revoke")
class RevokeToken(ForTokens[None]):
    """Revoke a token, with effect from its next request."""

    name: str

    async def apply(self, tokens: Tokens) -> None:
        for key, token in tokens.by_key.items():
            if token.name == self.name:
                tokens.rows.delete(key)
                del tokens.by_key[key]
                return
        raise NotFound(f"there is no token named {self.name!r}")


@operation("identify_token", "admin", writes=False)
class IdentifyToken(Operation[Token]):
    """Give the name and role of a token."""

    secret: str

    # With no actor, so that an operator can still sign in while the store is being recovered.
    async def perform(self, system: JobContext) -> Token:
        key = _key_of(self.secret)
        if (text := await system.backend.get(key)) is None:
            raise NotAllowed("the bearer token is unknown or was revoked")
        return read_record(key, text, Token)
