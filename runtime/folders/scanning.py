"""Finds the pages in a folder, and reads them as people save them."""

import codecs
import re
import stat
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from perdure.actors.pages.paths import PATH_BYTES_MAX
from perdure.folders import names
from perdure.folders.folder import Folder
from perdure.persist.errors import Invalid, TooLarge

PAGES_MAX = 10_000
BYTES_MAX = 256 * 1024 * 1024


@dataclass
class Scan:
    """By the files' names: the size of each page, and the reason for each that is none."""

    sizes: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def scan(folder: Folder, listed: Iterable[str]) -> Scan:
    """A file whose path is `listed` is a page under any name, since an export wrote it."""
    known, found, directories = names.KnownPaths(listed), Scan(), [""]
    while directories:
        directory = directories.pop()
        for last, status in folder.entries(directory):
            name = f"{directory}/{last}".lstrip("/")
            if name in (names.MANIFEST, names.HISTORY):
                continue
            # This comes first, since Emacs's lock files are links.
            if name not in known and (why := names.why_ignored(last)):
                found.skipped[name] = why
            elif stat.S_ISLNK(status.st_mode):
                raise folder.link_refused(name)
            elif stat.S_ISDIR(status.st_mode):
                if len(name) > PATH_BYTES_MAX:
                    raise Invalid(f"{name} is over a path's limit of {PATH_BYTES_MAX} bytes")
                directories.append(name)
            elif not stat.S_ISREG(status.st_mode):
                found.skipped[name] = "not an ordinary file"
            elif name in known or names.is_markdown(last):
                found.sizes[name] = status.st_size
            else:
                found.skipped[name] = "not Markdown"
    return found


def check_limits(what: str, sizes: Collection[int]) -> None:
    if len(sizes) > PAGES_MAX:
        raise TooLarge(f"{what} has {len(sizes):,} pages; the limit is {PAGES_MAX:,}")
    if sum(sizes) > BYTES_MAX:
        raise TooLarge(f"{what} has {sum(sizes):,} bytes of pages; the limit is {BYTES_MAX:,}")


def decode(data: bytes, what: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise Invalid(f"{what} is UTF-16; save it as UTF-8") from None
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(f"line {line:,} of {what} is not UTF-8; save it as UTF-8") from None


def tidy(text: str) -> str:
    """Without what editors add unasked: a byte order mark, and their own line endings."""
    return re.sub(r"\r{1,2}\n|\r", "\n", text.lstrip("\ufeff"))
