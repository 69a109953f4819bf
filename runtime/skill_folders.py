"""Skills in the Agent Skills format: a folder with a `SKILL.md`, and any files that it names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perdure.actors.core.records import Skill
from perdure.actors.pages import frontmatter
from perdure.persist.errors import Invalid, NotFound

FILE = "SKILL.md"

_FILE_BYTES_MAX = 4 * 1024 * 1024
_NAME_CHARS_MAX = 64
_DESCRIPTION_CHARS_MAX = 1024
# The format has hyphens between the words, and dal has underscores.
_NAME = re.compile(r"[^\W_]+(?:[-_][^\W_]+)*")


@dataclass(frozen=True)
class SkillFolder:
    skill: Skill
    path: Path

    def files(self) -> list[str]:
        found = (each.relative_to(self.path) for each in self.path.rglob("*") if each.is_file())
        return sorted(each.as_posix() for each in found if each.name != FILE and _is_shown(each))

    def read(self, name: str = FILE) -> str:
        """Without its frontmatter, if it is the skill itself. No link leads out of the folder."""
        is_listed = name == FILE or name in self.files()
        if not (is_listed and (self.path / name).resolve().is_relative_to(self.path)):
            raise NotFound(f"the skill {self.skill.name} has no file {name!r:.80}")
        text = _text_of(self.path / name)
        return frontmatter.fenced(text)[1].strip() if name == FILE else text


def same_name(name: str) -> str:
    return name.replace("_", "-")


def find(root: Path) -> tuple[list[SkillFolder], list[str]]:
    """Those at `root`, in it or in its `skills`, and a warning for each that is broken."""
    folders, warnings = [], []
    for file in _candidates(root):
        try:
            folders.append(SkillFolder(_skill_in(file), file.parent.resolve()))
        except Invalid as error:
            warnings.append(f"the skill in {file} is not loaded: {error}")
    return folders, warnings


def _candidates(root: Path) -> Iterator[Path]:
    for pattern in (FILE, f"*/{FILE}", f"skills/*/{FILE}"):
        yield from sorted(root.glob(pattern))


def _is_shown(relative: Path) -> bool:
    return not any(part.startswith(".") for part in relative.parts)


def _text_of(file: Path) -> str:
    try:
        if file.stat().st_size > _FILE_BYTES_MAX:
            raise Invalid(f"{file.name} is over the limit of 4 MiB")
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{file.name} is not UTF-8 text") from None
    except OSError as error:
        raise Invalid(f"{file.name} cannot be read: {error.strerror}") from None


def _skill_in(file: Path) -> Skill:
    head, _ = frontmatter.fenced(_text_of(file))
    if head is None:
        raise Invalid("it must begin with a name and a description between two --- lines")
    keys = frontmatter.parse(head)
    name, description = keys.get("name") or file.resolve().parent.name, keys.get("description")
    if not (isinstance(name, str) and _NAME.fullmatch(name) and len(name) <= _NAME_CHARS_MAX):
        raise Invalid(f"its name must be up to {_NAME_CHARS_MAX} letters, digits and hyphens")
    if not (isinstance(description, str) and description.strip()):
        raise Invalid("it has no description")
    return Skill(name=name, description=" ".join(description.split())[:_DESCRIPTION_CHARS_MAX])
