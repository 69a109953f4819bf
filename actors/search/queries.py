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
    r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    # A soft hyphen and the joiners, which nobody sees.
    r"\xad\u200d\u2060]"
)
# Letters that Unicode does not take apart, and those that Persian and Arabic keyboards differ in.
_PLAIN = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i"}
_PLAIN |= {"\u06cc": "\u064a", "\u0649": "\u064a", "\u06a9": "\u0643"}
_UNPLAIN = re.compile(f"[{''.join(_PLAIN)}]")
# Arabic and Hebrew join "the", "and", "in" and "to" to the front of a word.
_ARABIC = re.compile(r"(?:[\u0648\u0628]?\u0627\u0644|\u0644\u0644)?([\u0621-\u064a]{3,})")
_HEBREW = re.compile(r"(?:\u05d5?\u05d4)?([\u05d0-\u05ea]{3,})")
_JOINED: dict[re.Pattern[str], tuple[str, ...]] = {
    _ARABIC: ("\u0627\u0644", "\u0648\u0627\u0644", "\u0628\u0627\u0644", "\u0644\u0644"),
    _HEBREW: ("\u05d4", "\u05d5\u05d4", "\u05d5", "\u05d1", "\u05dc"),
}
# Capitals make a name of a function word: "vitamin D", "ask Will", "US visa".
_NAME = re.compile(r"(?<=\w )(?!I\b)[A-Z][a-z]*\b|\b(?!AND\b|OR\b|NOT\b)[A-Z]{2,}\b")
_UNCAPITALIZED = re.compile(r"\b[a-z]{2}")
_QUESTION_MARK = re.compile(r"[?\uff1f\u061f]")
_HAN = re.compile(r"[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]")
_ASCII_WORD = re.compile("[a-z0-9]+")


def folded(text: str) -> str:
    """Without the differences that a reader overlooks: of case, width, ligatures and accents."""
    if text.isascii():
        return text.lower()
    # The sign would become two more letters of the word before it.
    text = unicodedata.normalize("NFKD", text.replace("™", " ")).casefold()
    return _UNPLAIN.sub(lambda letter: _PLAIN[letter[0]], _POINTS.sub("", text))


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
        names = _NAME.findall(text) if _UNCAPITALIZED.search(text) else ()
        idle = FUNCTION_WORDS.difference(map(str.lower, names))
        plain = [word for word in self.words if word not in idle]
        self.keywords = list(dict.fromkeys(plain or self.words))
        # The answer to a question may use none of its words. Bare keywords are sought as they are.
        is_long = len(self._chunks) > 2 or any(len(run) > 3 for run in UNSPACED.findall(text))
        self.is_sentence = is_long and bool(
            len(plain) < len(self.words) or _QUESTION_MARK.search(text)
        )

    @property
    def whole(self) -> str:
        """An expression for the texts that have all of it."""
        return " AND ".join(phrase(" ".join(chunk)) for chunk in self._chunks[:_WORDS_MAX])

    @property
    def pattern(self) -> re.Pattern[str]:
        """Roughly where its keywords are in a folded text."""
        pieces = [run for word in self.keywords if UNSPACED.match(word) for run in _runs_in(word)]
        pieces += [
            f"(?<![a-z]){form[:5]}" + "(?![a-z])" * (len(form) < 3)
            for word in self.keywords
            for form in _forms_of(word)
        ]
        return re.compile("|".join(pieces[: 2 * _WORDS_MAX]))

    def terms(self, index: Words) -> list[Term]:
        terms = [term for word in self.keywords for term in _terms_of(word, index)]
        # Such as an address, a date or an order's number.
        joined = [c for c in self._chunks if len(c) > 1 and FUNCTION_WORDS.isdisjoint(c[1:])]
        terms += [Term(phrase(" ".join(chunk))) for chunk in joined]
        return list(dict.fromkeys(terms))[: 2 * _WORDS_MAX]


def _runs_in(word: str) -> list[str]:
    """No dictionary says where the words of a script without spaces end, so each may be one."""
    size = 3 if word < "\u3000" else 2
    return [word[at : at + size] for at in range(min(_WORDS_MAX, max(1, len(word) - size + 1)))]


def _forms_of(word: str) -> list[str]:
    for script, fronts in _JOINED.items():
        if bare := script.fullmatch(word):
            return [front + bare[1] for front in ("", *fronts)]
    return FORMS.get(word, [word])


def _terms_of(word: str, index: Words) -> Iterator[Term]:
    if UNSPACED.match(word):
        yield from (Term(phrase(run)) for run in _runs_in(word))
        if len(word) > 3:
            yield from (Term(phrase(each), _CHARACTER_WEIGHT) for each in _HAN.findall(word))
        return
    whole = " OR ".join(map(phrase, _forms_of(word)))
    yield Term(f"({whole})")
    if len(word) >= _PREFIX_CHARS_MIN and not any(map(str.isdigit, word)):
        # Only English has a stemmer. In most other scripts a word varies in its last letters.
        stem = word if word.isascii() else word[: max(_PREFIX_CHARS_MIN, len(word) - 2)]
        if longer := index.longer(stem) + [phrase(stem)] * (stem != word):
            yield Term(f"(({' OR '.join(longer)}) NOT ({whole}))", _PREFIX_WEIGHT)
