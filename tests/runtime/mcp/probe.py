"""A server whose tools show what happens around them: on stdio, or as `perdure ARGUMENTS`."""

import json
import sys

import anyio

import perdure
from perdure.cli import main
from perdure.mcp import agents
from perdure.mcp.stdio import serve_stdio
from perdure.mcp.tools import Prompt, Reply, Resource, Tool, ToolSet
from perdure.opening.shared import shared_link
from perdure.settings import Settings


async def prepare(connection):
    connection.state["notes"] = ["prepared"]


async def note(connection, arguments):
    print("a stray line")
    await anyio.sleep(arguments.get("after_s", 0))
    connection.state.setdefault("notes", []).append(arguments["text"])
    return Reply(list(connection.state["notes"]))


async def roots(connection, arguments):
    return Reply([json.dumps(await connection.client.roots())])


async def sample(connection, arguments):
    return Reply([json.dumps(await connection.client.sample("why?"))])


async def refuse(connection, arguments):
    raise perdure.NotFound("no such thing")


async def crash(connection, arguments):
    raise RuntimeError("a secret")


async def notes(connection):
    return " ".join(connection.state["notes"])


PROBE = ToolSet(
    "probe",
    [
        Tool(run.__name__, "A probe", {"type": "object"}, "member", run)
        for run in (note, roots, sample, refuse, crash)
    ],
    [Resource("probe://notes", "notes", "The notes", "text/plain", notes)],
    [Prompt("greet", "A greeting", {"who": ("Whom", True)}, "Hello, {who}".format_map)],
)

if __name__ == "__main__":
    if sys.argv[1:]:
        agents.TOOLS = PROBE
        main()
    else:
        serve_stdio(
            shared_link, Settings(runtime_persist=False), [PROBE], name="probe", prepare=prepare
        )
