"""The tools that load files and libraries."""

import re
from pathlib import Path
from typing import Annotated

import anyio
from pydantic import Field

from perdure.actors.kb import changes, queries
from perdure.actors.kb.records import DEFAULT
from perdure.api.kb import encode_bindings, read_program
from perdure.compat.swipl.calls import Call, Refusal, describe, indented, tool
from perdure.compat.swipl.roots import resolve, roots_of, why_refused
from perdure.mcp.tools import Reply
from perdure.persist.errors import Error, NotFound
from perdure.terms import Term, answers_of

FILENAME_CHARS_MAX = 1000
LIBRARY_CHARS_MAX = 100

# swipl-mcp-server's dump: a whole program as one quoted atom, with no full stop after it.
_QUOTED_DUMP = re.compile(r"\s*'(?:[^'\\]++|''|\\(?:x[0-9a-fA-F]+\\|[0-7]+\\|.))*+'\s*", re.DOTALL)


@tool("member")
async def knowledge_base_load(
    call: Call, filename: Annotated[str, Field(description="A Prolog file in an allowed root")]
) -> Reply:
    """Load a Prolog file, all or nothing. Loading it again replaces its earlier clauses.

    `roots_list` gives the folders that it may be in.
    """
    if len(filename) > FILENAME_CHARS_MAX:
        message = f"Filename too long (max {FILENAME_CHARS_MAX} characters)"
        raise Refusal(message, error_code="filename_too_long")
    if not filename.strip() or not filename.isprintable():
        raise Refusal(f"{filename!r} is not the name of a file", error_code="file_error")
    file, link = resolve(filename), call.connection.link
    if reason := why_refused(file, await roots_of(call.connection)):
        raise Refusal(
            f"Security Error: {reason}", error_code="file_path_violation", blocked_path=filename
        )
    text = await anyio.to_thread.run_sync(_read, file)
    try:
        if _QUOTED_DUMP.fullmatch(text):
            unquoted = await link.call(queries.Query(DEFAULT, f"Text = {text}"))
            text = answers_of(unquoted.answers)[0]["Text"]
        await link.call(changes.Load(DEFAULT, text, str(file)))
    except Error as error:
        raise Refusal(describe(error), error_code="file_error") from error
    return call.reply(
        f"Successfully consulted file: {filename}\nResult: ok", file=filename, result="ok"
    )


def _read(file: Path) -> str:
    try:
        if file.is_dir():
            raise Refusal(f"{file} is a directory", error_code="is_directory")
        # Opening a named pipe would wait for ever.
        if file.exists() and not file.is_file():
            raise Refusal(f"{file} is not a regular file", error_code="file_error")
        return read_program(file)
    except Refusal:
        raise
    except NotFound:
        raise Refusal(f"File not found: {file}", error_code="file_not_found") from None
    except (Error, OSError) as error:
        denied = isinstance(error.__context__ or error, PermissionError)
        code = "permission_denied" if denied else "file_error"
        raise Refusal(str(error), error_code=code) from error


@tool("member", additive=True)
async def knowledge_base_load_library(
    call: Call, library: Annotated[str, Field(description="Its name, such as clpfd")]
) -> Reply:
    """Load a safe SWI-Prolog library, such as clpfd. It stays loaded across restarts."""
    prefix = f"Error loading library({library[:LIBRARY_CHARS_MAX]}): "
    if len(library) > LIBRARY_CHARS_MAX:
        raise Refusal(f"Library name too long (max {LIBRARY_CHARS_MAX} characters)", prefix=prefix)
    folder, slash, name = library.strip().rpartition("/")
    bindings = encode_bindings({"Name": Term("/", (folder, name)) if slash else name})
    try:
        await call.connection.link.call(
            changes.Add(DEFAULT, ":- use_module(library(Name)).", bindings=bindings)
        )
    except Error as error:
        raise Refusal(describe(error), prefix=prefix, library=library) from error
    return call.reply(
        f"Successfully loaded library({library}) into knowledge_base module", library=library
    )


@tool("read-only")
async def roots_list(call: Call) -> Reply:
    """List the folders that `knowledge_base_load` may read from."""
    roots = [
        {"uri": root.path.as_uri(), "path": str(root.path), "name": root.name}
        for root in await roots_of(call.connection)
    ]
    return Reply([indented({"success": True, "roots": roots, "count": len(roots)})])


TOOLS = knowledge_base_load, knowledge_base_load_library, roots_list
