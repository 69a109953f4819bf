"""SQLite's full-text index, for any script. It is never stored, and so cannot be wrong.

Rows go in and out as one JSON text for each statement. SQLite gives up the GIL for every row that
it passes, and getting it back from a busy loop takes milliseconds.
"""

import re
import sqlite3
import unicodedata
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import orjson

# Around a match, and between characters that no space divides. No indexed text has its own.
START, END, GAP = "\x02", "\x03", "\x1f"
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, where a space does not end each word.
# Each character is indexed as a word, and a run of them is sought as a phrase.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    r"\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
UNSPACED = re.compile(f"[{_UNSPACED}]+")
# SQLite would take a newer emoji, or the mark after an older one, for part of the next word.
_APART = re.compile(rf"[{_UNSPACED}\u20e3\ufe00-\ufe0f\U0001f000-\U0001faff]+")
_OURS = re.compile(f"[\0{START}{END}{GAP}]")
_COMPLETIONS_MAX = 50

# The vowels of Indian scripts are marks.
_TOKENIZER = "unicode61 remove_diacritics 2 categories 'L* N* Co M*'"
# `words` has stems, and "runn" begins no stem of "running". So `spelt` has the words as written,
# and `asked` splits a query into words in the same way.
_SCHEMA = """
    PRAGMA secure_delete = ON;
    CREATE VIRTUAL TABLE words USING fts5 ({columns}, tokenize = "porter {tokenizer}");
    CREATE VIRTUAL TABLE spelt USING fts5 (
        {columns}, tokenize = "{tokenizer}", content = words, detail = none, columnsize = 0
    );
    CREATE VIRTUAL TABLE spellings USING fts5vocab (spelt, row);
    CREATE VIRTUAL TABLE asked USING fts5 (text, tokenize = "{tokenizer}");
    CREATE VIRTUAL TABLE asked_words USING fts5vocab (asked, instance);
"""
_BEST = """
    SELECT json_group_array(json_array(id, score)) FROM (
        SELECT rowid AS id, -bm25(words, {weights}) AS score FROM words WHERE words MATCH ?
        ORDER BY score DESC, id DESC LIMIT ?
    )
"""


def cleaned(text: str) -> str:
    return _OURS.sub(" ", text)


def indexed(text: str) -> str:
    if text.isascii():
        return cleaned(text)
    text = cleaned(unicodedata.normalize("NFC", text))
    return _APART.sub(lambda run: GAP + GAP.join(run[0]) + GAP, text)


def phrase(text: str) -> str:
    """An expression in which nothing of the text is FTS5's syntax."""
    return '"' + indexed(text).replace('"', " ") + '"'


def as_json(items: Iterable[object]) -> str:
    return orjson.dumps(list(items)).decode()


class Words:
    """Blocks. Any thread may use it, but only one at a time."""

    def __init__(self, weights: Mapping[str, float], *, spills: bool = False) -> None:
        """`weights` names the columns. One that `spills` moves into a deleted file when large."""
        self.db = sqlite3.connect("" if spills else ":memory:", check_same_thread=False)
        weakref.finalize(self, self.db.close).atexit = False
        self._columns = ", ".join(weights)
        self._parts = ", ".join(f"json_extract(value, '$[{n}]')" for n in range(len(weights) + 1))
        self._best = _BEST.format(weights=", ".join(map(str, weights.values())))
        self.db.executescript(_SCHEMA.format(columns=self._columns, tokenizer=_TOKENIZER))

    def add(self, documents: Mapping[int, Sequence[str]]) -> None:
        rows = as_json([id, *map(indexed, documents[id])] for id in sorted(documents))
        with self.db as db:
            for table in ("words", "spelt"):
                into = f"INSERT INTO {table} (rowid, {self._columns})"
                db.execute(f"{into} SELECT {self._parts} FROM json_each(?)", [rows])

    def remove(self, ids: Iterable[int]) -> None:
        listed = as_json(sorted(ids))
        with self.db as db:
            # In this order, since `spelt` reads from `words` what it has to forget.
            for table in ("spelt", "words"):
                db.execute(
                    f"DELETE FROM {table} WHERE rowid IN (SELECT value FROM json_each(?))", [listed]
                )

    def column(self, select: str, *values: object) -> list[Any]:
        """The values of a query's column `it`."""
        [(found,)] = self.db.execute(f"SELECT json_group_array(it) FROM ({select})", values)
        return list(orjson.loads(found))

    def best(
        self, expression: str, count: int, is_wanted: Callable[[int], bool]
    ) -> dict[int, float]:
        """By BM25. Most searches want every document, and need not sort them all."""
        for most in (2 * count, -1):
            rows = orjson.loads(self.db.execute(self._best, [expression, most]).fetchone()[0])
            wanted = [(id, score) for id, score in rows if is_wanted(id)]
            if len(wanted) >= count or len(rows) < most:
                break
        return dict(wanted[:count])

    def longer(self, text: str) -> list[str]:
        """Expressions for what the text's last word is the start of."""
        if text.isascii() and text.isalnum():
            words = [text.lower()]
        else:
            with self.db as db:
                db.execute("INSERT INTO asked VALUES (?)", [indexed(text)])
                words = self.column("SELECT term AS it FROM asked_words ORDER BY offset")
                db.execute("DELETE FROM asked")
        if not words:
            return []
        bounds = words[-1], words[-1] + "\U0010ffff", _COMPLETIONS_MAX
        ends = self.column(
            "SELECT term AS it FROM spellings WHERE term > ? AND term < ? LIMIT ?", *bounds
        )
        phrases = [phrase(" ".join([*words[:-1], end])) for end in ends]
        # What begins so many words is short, and begins their stems too.
        return phrases + [phrase(text) + "*"] * (len(ends) == _COMPLETIONS_MAX)
