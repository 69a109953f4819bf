"""From a query, which is any text, to the terms that are sought."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from perdure.actors.indexes.words import UNSPACED, Words, phrase
from perdure.actors.search.english import FORMS, FUNCTION_WORDS

# Of a longer query, only so many words count.
_WORDS_MAX = 200
_PREFIX_CHARS_MIN = 4
_PREFIX_WEIGHT = 0.4
_CHARACTER_WEIGHT = 0.4
# Accents of Greek and Cyrillic, and vowel points of Hebrew and Arabic. SQLite drops only Latin's.
_POINTS = re.compile(
    r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670]"
)
_HAN = re.compile(r"[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]")
_ASCII_WORD = re.compile("[a-z0-9]+")


def folded(text: str) -> str:
    """Without the differences that a reader overlooks: of case, width, ligatures and accents."""
    if text.isascii():
        return text.lower()
    return _POINTS.sub("", unicodedata.normalize("NFKD", text).casefold())


def words_of(text: str) -> list[str]:
    """Of a folded text. A run of a script without spaces is one word."""
    if text.isascii():
        return _ASCII_WORD.findall(text)
    text = UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFC", text))
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return [word for word in "".join(kept).split() if any(map(str.isalnum, word))]


@dataclass(frozen=True)
class Term:
    # As FTS5 has it.
    expression: str
    weight: float = 1


class Query:
    def __init__(self, text: str) -> None:
        self._chunks = [words for chunk in folded(text).split() if (words := words_of(chunk))]
        self.words = [*islice((word for chunk in self._chunks for word in chunk), _WORDS_MAX)]
        plain = [word for word in self.words if word not in FUNCTION_WORDS]
        self.keywords = list(dict.fromkeys(plain or self.words))
        # The answer to a question may use none of its words. Bare keywords are sought as they are.
        self.is_sentence = len(self._chunks) > 2 and (len(plain) < len(self.words) or "?" in text)

    @property
    def whole(self) -> str:
        """An expression for the texts that have all of it."""
        return " AND ".join(phrase(" ".join(chunk)) for chunk in self._chunks[:_WORDS_MAX])

    def terms(self, index: Words) -> list[Term]:
        terms = [term for word in self.keywords for term in _terms_of(word, index)]
        # Such as an address, a date or an order's number.
        joined = [c for c in self._chunks if len(c) > 1 and FUNCTION_WORDS.isdisjoint(c[1:])]
        terms += [Term(phrase(" ".join(chunk))) for chunk in joined]
        return list(dict.fromkeys(terms))[: 2 * _WORDS_MAX]


def _terms_of(word: str, index: Words) -> Iterator[Term]:
    if UNSPACED.match(word):
        # No dictionary says where its words end, so each short run may be one.
        size = 3 if word < "\u3000" else 2
        for start in range(min(_WORDS_MAX, max(1, len(word) - size + 1))):
            yield Term(phrase(word[start : start + size]))
        if len(word) > size + 1:
            yield from (Term(phrase(each), _CHARACTER_WEIGHT) for each in _HAN.findall(word))
        return
    whole = " OR ".join(map(phrase, FORMS.get(word, [word])))
    yield Term(f"({whole})")
    if len(word) >= _PREFIX_CHARS_MIN and not any(map(str.isdigit, word)):
        # Only English has a stemmer. In most other scripts a word varies in its last letters.
        stem = word if word.isascii() else word[: max(_PREFIX_CHARS_MIN, len(word) - 2)]
        if longer := index.longer(stem) + [phrase(stem)] * (stem != word):
            yield Term(f"(({' OR '.join(longer)}) NOT ({whole}))", _PREFIX_WEIGHT)
