"""`perdure.connect`: the same runtime, held by a server."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from perdure.api.runtime import Runtime
from perdure.api.turns.behaviors import Behaviors, by_kind
from perdure.api.turns.workers import run_behaviors
from perdure.links.link import ThreadLink
from perdure.links.service_thread import Main, Service, in_a_thread
from perdure.persist.errors import Invalid

CONCURRENCY = 32
RETRY_FOR_S = 60.0


def _is_url(url: object) -> bool:
    if not isinstance(url, str) or not url.isprintable() or " " in url:
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def remote_main(url: str, token: str | None, concurrency: int, retry_for: float) -> Main[Service]:
    # Imported here, since it brings the HTTP client with it.
    from perdure.links.remote import Remote

    if not _is_url(url):
        raise Invalid(f"the url must be a server's, such as http://127.0.0.1:4040, not {url!r:.80}")
    if token is not None and not (
        isinstance(token, str) and token.strip().isascii() and token.strip().isprintable()
    ):
        raise Invalid("the token must be text, as `perdure token create` printed it")
    if type(concurrency) is not int or concurrency < 1:
        raise Invalid(f"concurrency must be a whole number above 0, not {concurrency!r:.60}")
    if type(retry_for) not in (int, float) or not retry_for >= 0:
        raise Invalid(f"retry_for must be a number of seconds, not {retry_for!r:.60}")

    async def main(started: Callable[[Service], object]) -> None:
        remote = Remote(url, token and token.strip(), retry_for)
        await remote.run(lambda: started(remote))

    return main


@asynccontextmanager
async def connect(
    url: str,
    *,
    token: str | None = None,
    behaviors: Behaviors | None = None,
    concurrency: int = CONCURRENCY,
    retry_for: float = RETRY_FOR_S,
    deps: Any = None,
    start: bool = True,
) -> AsyncIterator[Runtime]:
    """Use the store of a `perdure agent serve`, under trio or asyncio. `behaviors` run here.

    While the server is away, a call is repeated for `retry_for` seconds, and takes effect once.
    """
    handlers = by_kind(behaviors)
    async with in_a_thread(remote_main(url, token, concurrency, retry_for)) as remote:
        link = ThreadLink(remote)
        async with run_behaviors(link, handlers, concurrency, deps=deps, start=start) as workers:
            yield Runtime(link, workers)
