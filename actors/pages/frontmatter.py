"""The YAML at the top of a page: reading it, and setting keys while the rest stays as written."""

import re
from collections.abc import Iterable
from typing import Any

from perdure.persist.errors import Invalid

# The parser is slow, and runs on the actors' thread.
CHARS_MAX = 16 * 1024
DEPTH_MAX = 16

_READ = {"type", "title", "description", "status", "tags", "stale_after", "verified", "sources"}
_OPENING = re.compile(r"\ufeff?---[ \t]*(?:\r\n?|\n)")
_CLOSING = re.compile(r"(?<=[\r\n])(?:---|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)")
_COMMENT = re.compile(r"^#.*\n", re.MULTILINE)


def fenced(content: str) -> tuple[str | None, str]:
    """What stands between two `---` lines at the top, whatever it is, and the rest."""
    opening = _OPENING.match(content)
    closing = opening and _CLOSING.search(content, opening.end())
    if not (opening and closing):
        return None, content.removeprefix("\ufeff")
    return content[opening.end() : closing.start()], content[closing.end() :]


def divide(content: str) -> tuple[str | None, dict[str, Any] | Invalid, str]:
    """The YAML if the page has any, its keys or why it has none, and the body.

    A page may also begin with a rule. So a block that is no set of keys stays in the body.
    """
    text, body = fenced(content)
    if text is None or not text.strip():
        return text, {}, body
    whole = content.removeprefix("\ufeff")
    try:
        keys = parse(text)
    except Invalid as error:
        return None, error, whole
    # A heading reads as a comment, and a paragraph such as "Note: mind the gap" as a key.
    is_prose = not keys or (not text.splitlines()[0].strip() and _READ.isdisjoint(keys))
    return (None, {}, whole) if is_prose else (text, keys, body)


def split(content: str) -> tuple[str | None, str]:
    text, _, body = divide(content)
    return text, body


def _require_plain(events: Iterable[object]) -> None:
    """Nesting takes the parser quadratic time, and an alias takes the writer that."""
    import yaml

    depth = 0
    for event in events:
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > DEPTH_MAX or isinstance(event, yaml.AliasEvent):
            raise Invalid(f"the frontmatter has an alias, or is nested over {DEPTH_MAX} deep")


def parse(text: str) -> dict[str, Any]:
    """Every scalar stays text, so a title of `no` or `1.10` is what it says. Raises `Invalid`."""
    # Imported here, since most programs have no pages.
    import yaml

    if len(text) > CHARS_MAX:
        raise Invalid(f"the frontmatter is over {CHARS_MAX:,} characters")
    try:
        _require_plain(yaml.parse(text, yaml.BaseLoader))
        found = yaml.load(text, yaml.BaseLoader)
    except Invalid:
        raise
    except (yaml.YAMLError, OverflowError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 2}" if mark else ""
        raise Invalid(f"the frontmatter is not valid YAML{where}") from None
    if not isinstance(found, dict | None):
        raise Invalid("the frontmatter is not a set of keys")
    return found or {}


def with_keys(content: str, values: dict[str, Any], *, append: dict[str, Any]) -> str:
    """The page with `values` set, and with one more item in each list of `append`."""
    import yaml

    text, body = split(content)
    before, text = parse(text or ""), text or ""
    for key, item in append.items():
        old = before.get(key) or []
        values = values | {key: [*(old if isinstance(old, list) else [old]), item]}
    root = yaml.compose(text, yaml.BaseLoader)
    if root and (root.start_mark.column or getattr(root, "flow_style", False)):
        # Lines cannot be added to this, so it is written anew.
        text, values = "", before | values
    elif root:
        starts = [key.start_mark.index for key, _ in root.value] + [len(text)]
        for place, (key, _) in reversed(list(enumerate(root.value))):
            if key.value in values:
                start, end = starts[place : place + 2]
                text = text[:start] + "".join(_COMMENT.findall(text, start, end)) + text[end:]
    newline = "\r\n" if "\r\n" in content else "\n"
    text += yaml.safe_dump(values, allow_unicode=True, sort_keys=False, line_break=newline)
    if parse(text).keys() != before.keys() | values.keys():
        raise Invalid("the frontmatter must have one key a line, for keys to be added to it")
    return f"---{newline}{text}---{newline}{body}"
