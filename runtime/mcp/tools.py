"""What a tool set is. This needs no SDK, so the command line can run tools without loading it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from perdure.actors.core.operation import Role
from perdure.http.access import Caller
from perdure.links.link import Link, OpenLink
from perdure.persist.errors import Error
from perdure.settings import Settings

if TYPE_CHECKING:
    from starlette.requests import Request


class Client(Protocol):
    """What a tool may ask of the MCP client that called it.

    A client with no session answers by calling the tool anew. So ask once, before any change.
    """

    async def roots(self) -> list[tuple[str, str | None]]:
        """The URI and the name of each root that it offers."""

    async def sample(self, prompt: str) -> str | None:
        """Its model's answer, or None if it offers no sampling."""


@dataclass
class Connection:
    """One client's connection. `state` is for the tool sets, each under its own name."""

    link: Link
    # None on the command line.
    client: Client | None = None
    # Whether the client runs on this machine as this user, as on stdio, and not over HTTP.
    local: bool = True
    state: dict[str, Any] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    # The one that is being served. Only HTTP has one.
    request: Callable[[], "Request | None"] = lambda: None
    # For a tool that needs a second store.
    open_link: OpenLink | None = None

    def caller(self) -> Caller | None:
        if (request := self.request()) is None:
            return None
        # Imported here, since a command on the command line has no need of Starlette.
        from perdure.http.guard import caller_of

        return caller_of(request)


@dataclass(frozen=True)
class Reply:
    """Each of `texts` is one text block."""

    texts: Sequence[str]
    is_error: bool = False
    structured: Mapping[str, Any] | None = None


def _refusal(error: Error) -> Reply:
    return Reply([f"{type(error).__name__}: {error}"], is_error=True)


@dataclass(frozen=True)
class Tool:
    """`run` gets the arguments as they were sent, and so checks them itself."""

    name: str
    description: str
    input_schema: Mapping[str, Any]
    role: Role
    run: Callable[[Connection, Mapping[str, Any]], Awaitable[Reply]]
    refusal: Callable[[Error], Reply] = _refusal
    # Whether it only adds, and so neither replaces nor removes anything.
    additive: bool = False
    # Whether it deals with anything beyond the store and the server's own files.
    open_world: bool = False


@dataclass(frozen=True)
class Resource:
    uri: str
    name: str
    description: str
    mime_type: str
    read: Callable[[Connection], Awaitable[str]]


@dataclass(frozen=True)
class Listed:
    uri: str
    name: str


@dataclass(frozen=True, kw_only=True)
class ResourceTree:
    """Resources that come and go. Their URIs are `prefix` and then `template`."""

    prefix: str
    template: str
    name: str
    description: str
    mime_type: str
    # Some of those after a URI, and whether there may be more.
    list: Callable[[Connection, str | None], Awaitable[tuple[Sequence[Listed], bool]]]
    read: Callable[[Connection, str], Awaitable[str]]


@dataclass(frozen=True)
class Prompt:
    name: str
    description: str
    # By name: its description, and whether it is required.
    arguments: Mapping[str, tuple[str, bool]]
    # The text of its one user message.
    write: Callable[[Mapping[str, str]], str]


@dataclass(frozen=True)
class ToolSet:
    name: str
    tools: Sequence[Tool]
    resources: Sequence[Resource] = ()
    prompts: Sequence[Prompt] = ()
    tree: ResourceTree | None = None
