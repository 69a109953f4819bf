"""SQLite's full-text index of the current pages. It is never stored, and so cannot be wrong."""

import re
import sqlite3
import unicodedata
from dataclasses import dataclass, field

from perdure.actors.pages.frontmatter import fenced
from perdure.actors.pages.records import Entry
from perdure.actors.pages.snippets import END, START, Marks, snippet, unmark
from perdure.persist.errors import TooLarge

WORDS_MAX = 100

_CHARACTERS_MAX = 1000
_COMPLETIONS_MAX = 50
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, where a space does not end each word.
# Each character is indexed as a word, and a run of them is sought as a phrase.
_UNSPACED = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    r"\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]+"
)
_GAP = "\x1f"
_OURS = re.compile(f"[\0{START}{END}{_GAP}]")

# `words` has stems, and "runn" begins no stem of "running". So `spelt` has the words as written,
# and `asked` splits a query into words in the same way.
_SCHEMA = """
    PRAGMA secure_delete = ON;
    CREATE TABLE pages (id INTEGER PRIMARY KEY, project, path, at, UNIQUE (project, path));
    CREATE VIRTUAL TABLE words USING fts5 (
        title, path, content, frontmatter, tokenize = 'porter unicode61 remove_diacritics 2'
    );
    INSERT INTO words (words, rank) VALUES ('rank', 'bm25(5, 2, 1, 1)');
    CREATE VIRTUAL TABLE spelt USING fts5 (
        title, path, content, frontmatter, tokenize = 'unicode61 remove_diacritics 2',
        content = words, detail = none, columnsize = 0
    );
    CREATE VIRTUAL TABLE spellings USING fts5vocab (spelt, row);
    CREATE VIRTUAL TABLE asked USING fts5 (text, tokenize = 'unicode61 remove_diacritics 2');
    CREATE VIRTUAL TABLE asked_words USING fts5vocab (asked, instance);
    CREATE TABLE wanted (name PRIMARY KEY);
"""
_SEARCH = """
    SELECT project, pages.path, at, highlight(words, 0, :start, :end),
        snippet(words, 2, :start, :end, '', 40), content,
        snippet(words, 3, :start, :end, '', 40), frontmatter
    FROM words CROSS JOIN pages ON pages.id = words.rowid
    WHERE words MATCH :match AND project IN (SELECT name FROM wanted) ORDER BY rank LIMIT :limit
"""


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


def _indexed(text: str) -> str:
    if text.isascii():
        return _OURS.sub(" ", text)
    text = _OURS.sub(" ", unicodedata.normalize("NFC", text))
    return _UNSPACED.sub(lambda run: _GAP + _GAP.join(run[0]) + _GAP, text)


def _terms(query: str) -> list[tuple[str, bool]]:
    """Each word or phrase, and whether it was in double quotes."""
    if len(re.findall(r"[^\W_]+", query)) > WORDS_MAX:
        raise TooLarge(f"a search may have {WORDS_MAX} words")
    if sum(map(len, _UNSPACED.findall(query))) > _CHARACTERS_MAX:
        raise TooLarge(f"a search may have {_CHARACTERS_MAX:,} characters of unspaced scripts")
    found = re.findall(r'"([^"]*)"|([^\s"]+)', _OURS.sub(" ", query))
    return [
        (_indexed(phrase or word), bool(phrase))
        for phrase, word in found
        if re.search(r"\w", phrase or word)
    ]


def _hit(project: str, path: str, at: float, *texts: str) -> Hit:
    title, piece, body, top_piece, top = ((text or "").replace(_GAP, "") for text in texts)
    if START in top_piece and START not in title + piece:
        piece, body = top_piece, top
    (text, marks), (title, title_marks) = unmark(snippet(piece, body)), unmark(title)
    return Hit(project, path, title, text, at, marks, title_marks)


class Index:
    """Blocks. Any thread may use it, but only one at a time."""

    def __init__(self) -> None:
        # With no name it is in memory, and spills into a deleted file when it is large.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)

    def _delete(self, where: str, *values: str) -> None:
        # In this order, since `spelt` reads from `words` what it has to forget.
        for table in ("spelt", "words"):
            self._db.execute(
                f"DELETE FROM {table} WHERE rowid IN (SELECT id FROM pages WHERE {where})", values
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
                    texts = (entry.title, path.removeprefix("/fs/"), *fenced(content))
                    values = (row.lastrowid, *(_indexed(text or "") for text in texts))
                    for table in ("words", "spelt"):
                        db.execute(
                            f"INSERT INTO {table} (rowid, title, path, frontmatter, content) "
                            "VALUES (?, ?, ?, ?, ?)",
                            values,
                        )

    def _or_longer(self, term: str) -> str:
        """An expression for the term, and for what its last word is the start of."""
        self._db.execute("INSERT INTO asked VALUES (?)", (term,))
        words = [row[0] for row in self._db.execute("SELECT term FROM asked_words ORDER BY offset")]
        self._db.execute("DELETE FROM asked")
        if not words:
            return f'"{term}"'
        longer = self._db.execute(
            "SELECT term FROM spellings WHERE term > ? AND term < ? LIMIT ?",
            (words[-1], words[-1] + "\U0010ffff", _COMPLETIONS_MAX),
        ).fetchall()
        phrases = [f'"{" ".join([*words[:-1], word])}"' for (word,) in longer]
        # What begins so many words is short, and begins their stems too.
        phrases.append(f'"{term}"' + "*" * (len(longer) == _COMPLETIONS_MAX))
        return f"({' OR '.join(phrases)})"

    def search(self, query: str, projects: list[str], limit: int) -> list[Hit]:
        """Pages that have the whole words come before those where they only start others."""
        if not (terms := _terms(query)):
            return []
        with self._db as db:
            db.execute("DELETE FROM wanted")
            db.executemany("INSERT INTO wanted VALUES (?)", [(name,) for name in projects])
            # Each term is quoted, so nothing in it is FTS5's syntax.
            whole = " ".join(f'"{term}"' for term, _ in terms)
            begun = " AND ".join(f'"{t}"' if quoted else self._or_longer(t) for t, quoted in terms)
            hits: list[Hit] = []
            for match in (whole, f"({begun}) NOT ({whole})"):
                given = {"match": match, "limit": limit - len(hits), "start": START, "end": END}
                hits += [_hit(*row) for row in db.execute(_SEARCH, given)]
            return hits
