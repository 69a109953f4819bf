"""The words of the current pages, and the hits that are made from them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from perdure.actors.indexes.corpus import Found, Scores
from perdure.actors.indexes.words import (
    END,
    GAP,
    START,
    UNSPACED,
    Words,
    as_json,
    cleaned,
    phrase,
)
from perdure.actors.pages.frontmatter import fenced
from perdure.actors.pages.records import Entry
from perdure.actors.pages.snippets import Marks, snippet, unmark
from perdure.persist.errors import TooLarge

WORDS_MAX = 100

_CHARACTERS_MAX = 1000
_MARKED = """
    SELECT rowid, highlight(words, 0, :start, :end), snippet(words, 3, :start, :end, '', 40),
        content, snippet(words, 2, :start, :end, '', 40), frontmatter
    FROM words WHERE words MATCH :match AND +rowid IN (SELECT value FROM json_each(:ids))
"""
_TEXT = "SELECT title, content FROM words WHERE rowid = ?"


@dataclass(frozen=True)
class Hit:
    project: str
    path: str
    title: str
    snippet: str
    updated_at: float
    # Where each match starts and ends, in the snippet and in the title.
    marks: Marks = field(default=(), compare=False)
    title_marks: Marks = field(default=(), compare=False)


class Indexed(NamedTuple):
    project: str
    path: str
    at: float
    version: str


def _terms(query: str) -> list[tuple[str, bool]]:
    """Each word or phrase, and whether it was in double quotes."""
    if len(re.findall(r"[^\W_]+", query)) > WORDS_MAX:
        raise TooLarge(f"a search may have {WORDS_MAX} words")
    if sum(map(len, UNSPACED.findall(query))) > _CHARACTERS_MAX:
        raise TooLarge(f"a search may have {_CHARACTERS_MAX:,} characters of unspaced scripts")
    found = re.findall(r'"([^"]*)"|([^\s"]+)', cleaned(query))
    return [
        (quoted or word, bool(quoted)) for quoted, word in found if re.search(r"\w", quoted or word)
    ]


def _hit(page: Indexed, *texts: str) -> Hit:
    title, piece, body, top_piece, top = ((text or "").replace(GAP, "") for text in texts)
    if START in top_piece and START not in title + piece:
        piece, body = top_piece, top
    (text, marks), (title, title_marks) = unmark(snippet(piece, body)), unmark(title)
    return Hit(page.project, page.path, title, text, page.at, marks, title_marks)


class PageWords:
    """Blocks. Any thread may use it, but only one at a time."""

    def __init__(self) -> None:
        self._words = Words({"title": 5, "path": 2, "frontmatter": 1, "content": 1}, spills=True)
        self.pages: dict[int, Indexed] = {}
        self._ids: dict[tuple[str, str], int] = {}
        self._new_ids = count(1)

    def paths_in(self, project: str) -> list[str]:
        return [page.path for page in self.pages.values() if page.project == project]

    def update(
        self, project: str, pages: dict[str, tuple[Entry, str] | None]
    ) -> tuple[list[int], list[int]]:
        """Gives the ids that are gone, and the new ones."""
        gone = [self._ids.pop((project, path)) for path in pages if (project, path) in self._ids]
        self._words.remove(gone)
        for id in gone:
            del self.pages[id]
        added = {}
        for entry, content in filter(None, pages.values()):
            self._ids[project, entry.path] = id = next(self._new_ids)
            self.pages[id] = Indexed(project, entry.path, entry.at, entry.version)
            texts = (entry.title, entry.path.removeprefix("/fs/"), *fenced(content))
            added[id] = [text or "" for text in texts]
        self._words.add(added)
        return gone, list(added)

    def texts_of(self, id: int) -> list[str]:
        """Its title and its body."""
        return [text.replace(GAP, "") for text in self._words.db.execute(_TEXT, [id]).fetchone()]

    def hit_at(self, id: int, passage: str) -> Hit:
        """For a page that lacks some of the words."""
        title, body = self.texts_of(id)
        piece = passage if passage in body else body[: len(passage)]
        return _hit(self.pages[id], title, piece, body, "", "")

    def search(self, query: str, is_wanted: Callable[[int], bool], limit: int) -> Found:
        """Pages that have the whole words come before those where they only start others."""
        if not (terms := _terms(query)):
            return Found({})
        phrases = [phrase(term) for term, _ in terms]
        whole = self._words.best(" ".join(phrases), limit, is_wanted)
        begun = self._words.best(
            f"({self._begun(terms)}) NOT ({' '.join(phrases)})", limit - len(whole), is_wanted
        )
        if whole or begun:
            return Found(_scaled(begun) | _scaled(whole), first=whole)
        return Found({}, partial=_scaled(self._words.best(" OR ".join(phrases), limit, is_wanted)))

    def _begun(self, terms: list[tuple[str, bool]]) -> str:
        return " AND ".join(
            f"({' OR '.join([phrase(term), *([] if quoted else self._words.longer(term))])})"
            for term, quoted in terms
        )

    def hits_of(self, query: str, found: Found, ids: list[int]) -> list[Hit]:
        terms, hits = _terms(query), {}
        whole = " ".join(phrase(term) for term, _ in terms)
        for match, is_whole in ((whole, True), (self._begun(terms), False)):
            own = as_json(id for id in ids if (id in found.first) == is_whole)
            given = {"match": match, "ids": own, "start": START, "end": END}
            for id, *texts in self._words.db.execute(_MARKED, given):
                hits[id] = _hit(self.pages[id], *texts)
        return [hits[id] for id in ids]


def _scaled(scores: Scores) -> Scores:
    best = max(scores.values(), default=1)
    return {id: score / best for id, score in scores.items()}
