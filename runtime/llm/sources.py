"""Where the model's settings come from: dal's variables, and its config file."""

import difflib
import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perdure.persist.errors import Invalid

_FILES = (".dal/ai_config.toml", "dal_config.toml", ".dalconfig", "~/.dal/config.toml")
_KEYS = (
    "provider",
    "api_key",
    "endpoint",
    "model",
    "openai_model",
    "anthropic_model",
    "temperature",
    "max_tokens",
    "timeout",
    "timeout_seconds",
)


@dataclass(frozen=True)
class Given:
    """A value, and the words that tell a user where they set it."""

    value: Any = field(repr=False)
    where: str

    def text(self) -> str:
        # The value is not quoted back, since it may be a key.
        if not isinstance(self.value, str):
            raise Invalid(f"{self.where} must be text, in quotes")
        return self.value.strip()

    def number(self, *, whole: bool, least: float) -> float:
        try:
            number = float(str(self.value))
        except ValueError:
            number = math.nan
        if not least <= number < math.inf or (whole and not number.is_integer()):
            kind = "a whole number" if whole else "a number"
            raise Invalid(f"{self.where} must be {kind} of {least} or more, not {self.value!r:.16}")
        return number


@dataclass(frozen=True)
class Sources:
    """An empty value counts as not given."""

    environ: Mapping[str, str] = field(repr=False)
    table: Mapping[str, Any] = field(repr=False)
    path: str

    def spelling(self, name: str) -> str:
        """The variable that is read for `name`: itself, or when that is unset its DAL_ twin."""
        has_twin = name.startswith(("OPENAI_", "ANTHROPIC_")) and f"DAL_{name}" in self.environ
        return f"DAL_{name}" if has_twin and name not in self.environ else name

    def variable(self, name: str) -> Given | None:
        name = self.spelling(name)
        value = self.environ.get(name, "").strip()
        return Given(value, name) if value else None

    def entry(self, *keys: str) -> Given | None:
        for key in keys:
            if str(self.table.get(key, "")).strip():
                return Given(self.table[key], f"{key} in {self.path}")
        return None


def read_sources() -> Sources:
    for name in _FILES:
        path = os.path.expanduser(name)
        try:
            document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except UnicodeDecodeError as error:
            raise Invalid(f"{path} is not UTF-8 text; save it as UTF-8 ({error})") from None
        except (OSError, tomllib.TOMLDecodeError) as error:
            raise Invalid(f"{path} cannot be read: {error}") from None
        return Sources(dict(os.environ), _table_of(document, path), path)
    return Sources(dict(os.environ), {}, _FILES[0])


def _table_of(document: dict[str, Any], path: str) -> dict[str, Any]:
    inner = document.get("ai", {})
    if not isinstance(inner, dict):
        raise Invalid(f"ai in {path} must be one table, written [ai]")
    for name in document:
        if name != "ai" and name.lower() == "ai":
            raise Invalid(f"[{name}] in {path} must be written [ai]")
    table = {key: value for key, value in document.items() if not isinstance(value, dict)} | inner
    for key in table.keys() - set(_KEYS):
        # These files hold other settings of dal's too, so only a near miss is an error.
        for close in difflib.get_close_matches(key.lower(), _KEYS, n=1, cutoff=0.8):
            raise Invalid(f"{key} in {path} is not a setting; did you mean {close}?")
    return table
