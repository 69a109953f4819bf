"""Reads dal's `.skill.dal` files."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perdure.actors.core.checks import check_fields
from perdure.actors.core.records import Skill
from perdure.persist.errors import Error, Invalid

FILE_BYTES_MAX = 4 * 1024 * 1024

logger = logging.getLogger("perdure")

_USUAL_PATH = Path(".dal")
_CATEGORIES = {name: name for name in ("development", "creative", "office", "home")} | {
    "dev": "development"
}
_ESCAPES = {"n": "\n", "t": "\t", '"': '"', "\\": "\\"}
# Files that were joined have a byte order mark in the middle.
_BLANK = re.compile(r"(?:[\s\ufeff]+|(?:#|//).*)*+")
_WORD = re.compile(r"\w+")
_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"', re.DOTALL)
_REST_OF_LINE = re.compile(r".*")


@dataclass
class _Reader:
    text: str
    at: int = 0

    def next_char(self) -> str:
        self._match(_BLANK)
        return self.text[self.at : self.at + 1]

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def word(self) -> str | None:
        match = self._match(_WORD)
        return match and match[0]

    def skip_line(self) -> None:
        self._match(_REST_OF_LINE)

    def string(self, what: str) -> str:
        opened = self.next_char() == '"'
        if (match := self._match(_STRING)) is None:
            if opened:
                raise self.error(f"{what} has no closing quote")
            raise self.expected(f"{what} in straight double quotes")
        # Strings may span lines, so one that is left open ends where the next one begins.
        if "\n" in match[1] and _WORD.match(self.text, self.at):
            self.at = match.start()
            raise self.error(f"{what} has no closing quote")
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), match[1])

    def expected(self, what: str) -> Invalid:
        found = repr(self.next_char()) if self.next_char() else "the end of the file"
        return self.error(f"expected {what}, and found {found}")

    def error(self, problem: str) -> Invalid:
        line = self.text.count("\n", 0, self.at) + 1
        return Invalid(f"line {line}: {problem}")


def parse(text: str) -> Iterator[Skill]:
    """Raises `Invalid`, naming the line. Lines outside a block are ignored."""
    reader = _Reader(text)
    while reader.next_char():
        if reader.word() == "skill":
            yield _block(reader)
        else:
            reader.skip_line()


def _block(reader: _Reader) -> Skill:
    name = reader.string("the skill's name")
    if reader.next_char() != "{":
        raise reader.expected("{")
    reader.at += 1
    fields, tools = {"category": "", "description": ""}, []
    while reader.next_char() != "}":
        if (word := reader.word()) is None:
            raise reader.expected(f"a field of {name!r}, or }}")
        if word in fields:
            fields[word] = reader.string(f"the {word}")
        elif word == "tools":
            while reader.next_char() == '"':
                tools.append(reader.string("a tool"))
        else:
            reader.skip_line()
    reader.at += 1
    category = _CATEGORIES.get(fields["category"].lower())
    skill = Skill(name=name, description=fields["description"], category=category, tools=tools)
    try:
        check_fields(skill)
    except Error as error:
        raise reader.error(str(error)) from None
    return skill


def _read(path: Path) -> list[Skill]:
    if path.stat().st_size > FILE_BYTES_MAX:
        raise Invalid("is over the limit of 4 MiB")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"line {line}: not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Invalid(f"line {line}: not UTF-8 text, since it has zero bytes; save it as UTF-8")
    return list(parse(text))


def _is_skill_file(path: Path) -> bool:
    # macOS and Emacs put files of their own beside the user's, under these prefixes.
    return ".skill." in path.name and path.suffix == ".dal" and path.name[:2] not in ("._", ".#")


def load(path: Path) -> tuple[list[Skill], list[str]]:
    """The skills of a file or a folder, in order, and a warning for each file that is broken."""
    try:
        files = sorted(filter(_is_skill_file, path.iterdir())) if path.is_dir() else [path]
    except OSError as error:
        return [], [f"the skills in {path} are not loaded: {error}"]
    skills, warnings = [], []
    for file in files:
        try:
            skills += _read(file)
        except (Invalid, OSError) as error:
            warnings.append(f"the skills in {file} are not loaded: {error}")
    return skills, warnings


def load_file_skills(configured: str) -> tuple[list[Skill], list[str]]:
    """As in dal, a path that does not exist falls through to the usual one."""
    path, missing = Path(os.path.expanduser(configured)), []
    if not os.path.exists(path) and path != _USUAL_PATH:
        path, missing = _USUAL_PATH, [f"skills_path is {configured}, which does not exist"]
    skills, broken = load(path) if os.path.exists(path) else ([], [])
    for warning in missing + broken:
        logger.warning("%s", warning)
    return skills, missing + broken
