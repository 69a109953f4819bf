"""zpm's tools, called in this process on real Prolog."""

import json
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

from perdure.compat.zpm.memories import Memories
from perdure.compat.zpm.project import Project
from perdure.compat.zpm.tools import TOOLS
from perdure.mcp.tools import Connection
from perdure.opening.engine import start_engine
from perdure.opening.shared import shared_link
from perdure.settings import Settings
from tests.support import SAMPLES

BY_NAME = {tool.name: tool for tool in TOOLS.tools}

SAMPLE_ANSWERS = {
    "plot(P, Crop)": [
        ("south", "tomato"),
        ("east", "Swiss chard"),
        ("west", "garlic"),
        ("north", "kale"),
    ],
    "moisture(P, M)": [("north", 41), ("east", 22.5), ("west", 12), ("south", 55)],
    "needs_water(P)": [("east",), ("west",)],
    "keeper(P, K)": [("north", "Zoë O'Hara"), ("west", "田中")],
    "note(west, N)": [("dig in July, not before",)],
    "integrity_violation(X)": [
        ({"functor": "unkept", "args": ["south"]},),
        ({"functor": "unkept", "args": ["east"]},),
    ],
    "path(X, tank)": [("pump",), ("west",)],
    "chore(C)": [("weeding",)],
    "pest(P, K)": [],
    "tms_justification(forecast(friday, rain), A)": [("wet_week",), ("radio_report",)],
    "forecast(D, W)": [("friday", "rain")],
    "zpm_source(plot(north, Crop), _)": [],
}


def rows_of(text):
    return [tuple(answer.values()) for answer in json.loads(text)]


class Client:
    def __init__(self, link, project=None):
        self.link = link
        self._connection = Connection(link, open_link=shared_link)
        Memories.of(self._connection, project)

    async def reply(self, tool, /, **arguments):
        return await BY_NAME[tool].run(self._connection, arguments)

    async def __call__(self, tool, /, **arguments):
        reply = await self.reply(tool, **arguments)
        assert not reply.is_error, reply.texts
        (text,) = reply.texts
        return text

    async def json(self, tool, /, **arguments):
        return json.loads(await self(tool, **arguments))

    async def error(self, tool, /, **arguments):
        reply = await self.reply(tool, **arguments)
        assert reply.is_error, reply.texts
        return reply.texts[0]

    async def remember(self, *facts, **arguments):
        for fact in facts:
            await self("remember_fact", fact=fact, **arguments)

    async def rows(self, goal, **arguments):
        return rows_of(await self("query_logic", goal=goal, **arguments))

    async def values(self, goal, **arguments):
        return [value for (value,) in await self.rows(goal, **arguments)]


@asynccontextmanager
async def opened(project=None, **settings):
    """A client of a project, or else of a store in memory."""
    where = {"runtime_path": str(project.store)} if project else {"runtime_persist": False}
    async with start_engine(Settings(**where, **settings)) as running:
        yield Client(running.link, project)


def new_project(files=None, *, folder="."):
    """`files` has the text of each by its path in `.zpm/`."""
    project = Project(Path(folder).absolute() / ".zpm")
    project.initialize()
    for name, text in (files or {}).items():
        (project.path / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / name).write_text(text, encoding="utf-8")
    return project


def sample_project():
    return Project(shutil.copytree(SAMPLES / "prolog/zpm-project/.zpm", Path.cwd() / ".zpm"))


def journal(*records):
    """Each record is its time, its operation and its clause."""
    keys = ("ts", "op", "clause")
    return "".join(json.dumps(dict(zip(keys, record, strict=True))) + "\n" for record in records)
