"""The YAML at the top of a page: reading it, and setting keys while the rest stays as written."""

import re
from typing import Any

from perdure.persist.errors import Invalid

# The parser is slow, and runs on the actors' thread.
CHARS_MAX = 32 * 1024

_OPENING = re.compile(r"\ufeff?---[ \t]*\r?\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)", re.MULTILINE)


def split(content: str) -> tuple[str | None, str]:
    """The YAML, if the page has any, and the rest."""
    opening = _OPENING.match(content)
    closing = opening and _CLOSING.search(content, opening.end())
    if not (opening and closing):
        return None, content.removeprefix("\ufeff")
    return content[opening.end() : closing.start()], content[closing.end() :]


def parse(text: str) -> dict[str, Any]:
    """Every scalar stays text, so a title of `no` or `1.10` is what it says. Raises `Invalid`."""
    # Imported here, since most programs have no pages.
    import yaml

    if len(text) > CHARS_MAX:
        raise Invalid(f"the frontmatter is over {CHARS_MAX:,} characters")
    try:
        found = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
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
    if before and (root := yaml.compose(text, yaml.BaseLoader)):
        pairs = root.value
        starts = [key.start_mark.index for key, _ in pairs]
        for (key, _), start, end in reversed(
            list(zip(pairs, starts, [*starts[1:], len(text)], strict=True))
        ):
            if key.value in values:
                text = text[:start] + text[end:]
    newline = "\r\n" if "\r\n" in content else "\n"
    text += yaml.safe_dump(values, allow_unicode=True, sort_keys=False, line_break=newline)
    if parse(text).keys() != before.keys() | values.keys():
        raise Invalid("the frontmatter must have one key a line, for keys to be added to it")
    return f"---{newline}{text}---{newline}{body}"
