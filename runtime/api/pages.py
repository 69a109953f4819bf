"""The handle of one project's pages."""

import builtins
from dataclasses import fields

from perdure.actors.pages import browsing, purging, search, surveys, writing
from perdure.actors.pages.index import Hit
from perdure.actors.pages.paths import ROOT
from perdure.actors.pages.records import Entry, Finding, Page, Purged, Version, Written
from perdure.links.link import Link


def _page(written: Written, content: str) -> Page:
    shared = {f.name: getattr(written, f.name) for f in fields(Page) if hasattr(written, f.name)}
    return Page(**shared, content=content)


class Pages:
    """Get one from `Runtime.pages`. Every version stays readable until it is purged.

    A path is `/fs/notes/a.md`, or just `notes/a.md`. `if_version` is the version that was read, or
    "absent"; if the page is no longer at it, the call raises `Conflict`.
    """

    def __init__(self, link: Link, project: str) -> None:
        self._link = link
        self._project = project

    @property
    def project(self) -> str:
        return self._project

    def __repr__(self) -> str:
        return f"<perdure.Pages {self._project!r}>"

    async def put(
        self,
        path: str,
        content: str,
        *,
        actor: str,
        if_version: str | None = None,
        idempotency_key: str | None = None,
    ) -> Page:
        put = writing.Put(self._project, path, content, actor, if_version, idempotency_key)
        return _page(await self._link.call(put), content)

    async def get(self, path: str, *, version: str | None = None) -> Page:
        return await self._link.call(browsing.Get(self._project, path, version))

    async def delete(
        self,
        path: str,
        *,
        actor: str,
        if_version: str | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Its history stays, and `revert` brings it back."""
        await self._link.call(
            writing.Delete(self._project, path, actor, if_version, idempotency_key)
        )

    async def revert(
        self,
        path: str,
        version: str,
        *,
        actor: str,
        if_version: str | None = None,
        idempotency_key: str | None = None,
    ) -> Page:
        """Write one of the page's own versions again."""
        revert = writing.Revert(self._project, path, version, actor, if_version, idempotency_key)
        written = await self._link.call(revert)
        return _page(written, (await self.get(path, version=version)).content)

    async def history(self, path: str, *, limit: int | None = None) -> builtins.list[Version]:
        """Every write to the path, or the latest `limit`, newest first."""
        rows: list[Version] = []
        before = None
        while limit is None or len(rows) < limit:
            size = browsing.HISTORY_ROWS_MAX if limit is None else limit - len(rows)
            page = await self._link.call(browsing.GetHistory(self._project, path, before, size))
            rows += page.versions
            if (before := page.next_before) is None:
                break
        return rows

    async def list(self, path: str = ROOT) -> builtins.list[Entry]:
        """Every page under a directory."""
        entries: list[Entry] = []
        while True:
            after = entries[-1].path if entries else None
            tree = await self._link.call(browsing.ListTree(self._project, path, after))
            entries += tree.entries
            if not tree.truncated:
                return entries

    async def search(
        self, query: str, *, limit: int = search.HITS, words_only: bool = False
    ) -> builtins.list[Hit]:
        """The pages that have all of the words, or else, given a model, those near in meaning."""
        asked = search.Search(query, [self._project], limit, words_only)
        return (await self._link.call(asked)).hits

    async def backlinks(self, path: str) -> builtins.list[str]:
        """The paths of the pages that link to it."""
        found: list[str] = []
        while page := await self._link.call(
            browsing.ListBacklinks(self._project, path, found[-1] if found else None)
        ):
            found += [backlink.path for backlink in page]
        return found

    async def lint(self) -> builtins.list[Finding]:
        return await self._link.call(surveys.Lint(self._project))

    async def purge(self, path: str, *, idempotency_key: str | None = None) -> Purged:
        """For the operator: drop the bytes of all its versions but the current one, for good."""
        return await self._link.call(
            purging.Purge(self._project, path, idempotency_key=idempotency_key)
        )
