"""SQLite's full-text index of the current pages. It is never stored, and so cannot be wrong."""

import re
import sqlite3
from dataclasses import dataclass

from perdure.actors.pages.frontmatter import split
from perdure.actors.pages.records import Entry
from perdure.persist.errors import TooLarge

WORDS_MAX = 100

_SCHEMA = """
    PRAGMA secure_delete = ON;
    CREATE TABLE pages (id INTEGER PRIMARY KEY, project, path, at, UNIQUE (project, path));
    CREATE VIRTUAL TABLE words USING fts5 (
        title, path, content, frontmatter, tokenize = 'porter unicode61 remove_diacritics 2'
    );
    INSERT INTO words (words, rank) VALUES ('rank', 'bm25(5, 2, 1, 1)');
"""
_SEARCH = """
    SELECT project, pages.path, title, snippet(words, 2, '', '', '…', 24), at
    FROM words CROSS JOIN pages ON pages.id = words.rowid
    WHERE words MATCH ? AND project IN (SELECT name FROM wanted) ORDER BY rank LIMIT ?
"""


@dataclass(frozen=True)
class Hit:
    project: str
    path: str
    title: str
    snippet: str
    updated_at: float


def _expression(query: str) -> str:
    """Each word, or phrase in double quotes, is quoted, so nothing in it is FTS5's syntax."""
    found = re.findall(r'"([^"]*)"|([^\s"]+)', query.replace("\0", " "))
    terms = [f'"{phrase or word}"' for phrase, word in found if re.search(r"\w", phrase or word)]
    if len(re.findall(r"[^\W_]+", query)) > WORDS_MAX:
        raise TooLarge(f"a search may have {WORDS_MAX} words")
    return " ".join(terms)


class Index:
    """Blocks. Any thread may use it, but only one at a time."""

    def __init__(self) -> None:
        # With no name it is in memory, and spills into a deleted file when it is large.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA + "CREATE TABLE wanted (name PRIMARY KEY)")

    def _delete(self, where: str, *values: str) -> None:
        self._db.execute(
            f"DELETE FROM words WHERE rowid IN (SELECT id FROM pages WHERE {where})", values
        )
        self._db.execute(f"DELETE FROM pages WHERE {where}", values)

    def drop(self, project: str) -> None:
        with self._db:
            self._delete("project = ?", project)

    def update(self, project: str, pages: dict[str, tuple[Entry, str] | None]) -> None:
        with self._db as db:
            for path, page in pages.items():
                self._delete("project = ? AND path = ?", project, path)
                if page is not None:
                    entry, content = page
                    row = db.execute(
                        "INSERT INTO pages VALUES (NULL, ?, ?, ?)", (project, path, entry.at)
                    )
                    db.execute(
                        "INSERT INTO words (rowid, title, path, frontmatter, content) "
                        "VALUES (?, ?, ?, ?, ?)",
                        (row.lastrowid, entry.title, path.removeprefix("/fs/"), *split(content)),
                    )

    def search(self, query: str, projects: list[str], limit: int) -> list[Hit]:
        if not (expression := _expression(query)):
            return []
        with self._db as db:
            db.execute("DELETE FROM wanted")
            db.executemany("INSERT INTO wanted VALUES (?)", [(name,) for name in projects])
            return [Hit(*row) for row in db.execute(_SEARCH, (expression, limit))]
