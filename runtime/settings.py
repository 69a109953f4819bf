"""Settings, from arguments or flags, then variables, `agent.toml`, `dal.toml` and defaults."""

import difflib
import math
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from perdure.actors.core.limits import Limits
from perdure.persist.errors import Invalid
from perdure.persist.postgres.address import is_postgres, parse_address
from perdure.persist.postgres.roster import NodeOptions

MEMORY = "memory:"
TOOL_SETS = ("agents", "pages", "zpm", "swipl")

FILES = ("agent.toml", "dal.toml")
_VARIABLES = {
    "runtime_persist": "DAL_AGENT_RUNTIME_PERSIST",
    "runtime_backend": "DAL_AGENT_RUNTIME_BACKEND",
    "runtime_path": "DAL_AGENT_RUNTIME_PATH",
    "context_path": "DAL_AGENT_CONTEXT_PATH",
    "skills_path": "DAL_SKILLS_PATH",
    "prompt_only": "DAL_AGENT_PROMPT_ONLY",
    "recall_model": "PERDURE_RECALL_MODEL",
    "rerank_model": "PERDURE_RERANK_MODEL",
}
_SHORT_NAMES = {"persist": "runtime_persist", "backend": "runtime_backend"}
# Keys of dal's that mean nothing here, and are no misspelling of ours.
_DAL_KEYS = ("sh",)
_OFF = "off"
_NO_BACKEND = ("memory", "disabled", _OFF, "none")
_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)


@dataclass(frozen=True, kw_only=True)
class Settings(Limits):
    runtime_persist: bool = True
    runtime_backend: Literal["file", "sqlite"] | None = None
    # A URL may hold a password.
    runtime_path: str | None = field(default=None, repr=False)
    on_damage: Literal["raise", "set_aside"] = "raise"
    control_socket: bool = True
    node_lease: float = NodeOptions.lease_s
    take_shards: bool = True

    concurrency: int = 256
    # Without it, a server gives open turns 25 s, and a program's own runtime none.
    shutdown_grace: float | None = None
    skills_path: str = ".dal"
    context_path: str = "evolve.md"

    # A name on the Hugging Face hub, a folder, or "off". Without one, each has its default.
    recall_model: str | None = None
    rerank_model: str | None = None
    # In place of a model: a function from texts to their vectors, or "module:name" for one.
    embed: Callable[[list[str]], Any] | str | None = None

    behavior: str | None = None
    prompt_only: bool = False
    host: str = "127.0.0.1"
    port: int = 4040
    strict: bool = False
    allowed_hosts: tuple[str, ...] = ()
    public_url: str | None = None
    trust_loopback: bool = False
    allowed_origins: tuple[str, ...] = ()
    mcp_tools: tuple[str, ...] = TOOL_SETS
    mcp_agent: str = "mcp"
    mcp_project: str = "default"

    @property
    def location(self) -> str:
        if not self.runtime_persist:
            return MEMORY
        if self.runtime_path is not None:
            return os.path.expanduser(self.runtime_path)
        return ".dal/agent_runtime" + (".db" if self.runtime_backend == "sqlite" else ".json")

    @property
    def shown_location(self) -> str:
        return str(parse_address(self.location)) if is_postgres(self.location) else self.location


_TYPES = get_type_hints(Settings)


def load_settings(
    given: Mapping[str, Any], *, origin: Callable[[str], str] = "the argument {}".format
) -> Settings:
    """Raises `Invalid`, naming the key and where it came from. None counts as not given."""
    explicit = {_SHORT_NAMES.get(key, key): value for key, value in given.items()}
    for key in explicit.keys() - _TYPES.keys():
        raise _unknown(key, origin(key))
    layers = [
        {key: (value, origin(key)) for key, value in explicit.items() if value is not None},
        {key: (os.environ[var], var) for key, var in _VARIABLES.items() if os.environ.get(var)},
        *(_read_file(Path(name)) for name in FILES),
    ]
    # To name a store outright is to ask for it to be used.
    if "runtime_path" in layers[0] or "runtime_backend" in layers[0]:
        layers[0].setdefault("runtime_persist", (True, ""))
    values: dict[str, Any] = {}
    for layer in reversed(layers):
        parsed = _parse_layer(layer)
        if values.get("runtime_backend") == _OFF and parsed.get("runtime_persist"):
            del values["runtime_backend"]
        values |= parsed
    if values.get("runtime_backend") == _OFF:
        values |= {"runtime_backend": None, "runtime_persist": False}
    return Settings(**values)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError as error:
        raise Invalid(f"{path} is not UTF-8 text; save it as UTF-8 ({error})") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise Invalid(f"{path} cannot be read: {error}") from None


def _read_file(path: Path) -> dict[str, tuple[Any, str]]:
    document = read_toml(path)
    table = document.get("agent", {})
    if not isinstance(table, dict):
        raise Invalid(f"agent in {path} must be one table, written [agent]")
    _refuse_misplaced(document, path)
    for key in table.keys() - _TYPES.keys() - set(_DAL_KEYS):
        # dal has more keys than we know of, so only a near miss is an error.
        if key in _SHORT_NAMES or difflib.get_close_matches(key.lower(), _TYPES, cutoff=0.8):
            raise _unknown(key, f"{key} in {path}")
    return {key: (value, f"{key} in {path}") for key, value in table.items() if key in _TYPES}


def _refuse_misplaced(table: dict[str, Any], path: Path, inside: str = "") -> None:
    for key, value in table.items():
        if isinstance(value, dict):
            _refuse_misplaced(value, path, f"{inside}.{key}" if inside else key)
        elif key.startswith("runtime_") and key in _TYPES and inside != "agent":
            raise Invalid(f"{key} in {path} belongs directly under [agent]")


def _unknown(key: str, where: str) -> Invalid:
    close = difflib.get_close_matches(_SHORT_NAMES.get(key, key.lower()), _TYPES, n=1)
    return Invalid(f"{where} is not a setting" + "".join(f"; did you mean {c}?" for c in close))


def _parse_layer(layer: dict[str, tuple[Any, str]]) -> dict[str, Any]:
    values = {}
    backend = str(layer.get("runtime_backend", ("",))[0]).strip().lower()
    for key, (value, where) in layer.items():
        if key == "runtime_backend" and backend in _NO_BACKEND:
            values[key] = _OFF
            continue
        try:
            values[key] = _parse(key, value)
        except ValueError as expected:
            named = where if key in where else f"{where} ({key})"
            raise Invalid(f"{named} must be {expected}, not {value!r}") from None
    return values


def _parse(key: str, value: Any) -> Any:
    """Raises `ValueError` with what was expected."""
    if key == "embed":
        if callable(value) or (isinstance(value, str) and ":" in value):
            return value
        raise ValueError('a function from texts to vectors, or "module:name" for one')
    hint = _TYPES[key]
    if type(None) in get_args(hint):
        hint = get_args(hint)[0]
    word = value.strip().lower() if isinstance(value, str) else None
    if hint is bool:
        if isinstance(value, bool) or word in _SWITCH:
            return _SWITCH[word] if word else value
        raise ValueError("true or false")
    if get_origin(hint) is Literal:
        if word in get_args(hint):
            return word
        raise ValueError(
            "one of " + ", ".join(get_args(hint)) + ", off" * (key == "runtime_backend")
        )
    if key == "port":
        if type(value) is int and 0 <= value <= 65535:
            return value
        raise ValueError("a whole number from 0 to 65535")
    if key == "public_url" and not (word or "").startswith(("http://", "https://")):
        raise ValueError("an address that begins with https:// or http://")
    if key == "mcp_tools":
        return _tool_sets(value)
    if key in ("shutdown_grace", "park_after", "history") and value == 0 and value is not False:
        return 0
    if hint in (int, float):
        if type(value) in (int, hint) and 0 < value < math.inf:
            return value
        raise ValueError("a whole number above 0" if hint is int else "a number above 0")
    if hint is str:
        if isinstance(value, str | os.PathLike) and os.fspath(value).strip():
            return os.fspath(value)
        raise ValueError("text that is not empty")
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return tuple(value)
    raise ValueError("a list of text")


def _tool_sets(value: Any) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple) else [value]
    names = {name.strip().lower() for item in given for name in str(item).split(",")}
    if not names or not names <= set(TOOL_SETS):
        raise ValueError("one or more of " + ", ".join(TOOL_SETS))
    return tuple(name for name in TOOL_SETS if name in names)
