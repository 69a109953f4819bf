"""Starts an engine: inside the caller's trio run, or in a thread."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import sniffio
import trio

from perdure import skill_folders
from perdure.actors.core.records import Skill
from perdure.compat.dal.importer import upgrade
from perdure.compat.dal.skill_files import load_file_skills
from perdure.engine import Engine, Readers
from perdure.links.link import Running, ThreadLink
from perdure.links.service_thread import Main, in_a_thread
from perdure.persist.errors import StoreDamaged
from perdure.persist.local.disk import Disk
from perdure.persist.opening import open_backend
from perdure.persist.postgres.roster import NodeOptions
from perdure.recall.functions import Loop, current_loop
from perdure.server.control_socket import answer_on_socket
from perdure.settings import Settings
from perdure.task_group import open_task_group


def _load_skills(path: str) -> tuple[list[Skill], list[str]]:
    skills, warnings = load_file_skills(path)
    folders, broken = skill_folders.find(Path(path).expanduser())
    for warning in broken:
        logging.getLogger("perdure").warning("%s", warning)
    return [*skills, *(folder.skill for folder in folders)], warnings + broken


READERS = Readers(upgrade, _load_skills)


@dataclass(frozen=True)
class Mode:
    degrade: bool = False
    damage: StoreDamaged | None = None
    # In place of the real one, for tests.
    disk: Disk | None = None
    loop: Loop = None


@asynccontextmanager
async def start_engine(
    settings: Settings,
    *,
    degrade: bool = False,
    damage: StoreDamaged | None = None,
    disk: Disk | None = None,
) -> AsyncIterator[Running]:
    """On exit, by an error or a cancellation too, the store is closed cleanly."""
    start = _in_this_run if sniffio.current_async_library() == "trio" else _in_a_thread
    async with start(settings, Mode(degrade, damage, disk, current_loop())) as running:
        yield running


def engine_main(settings: Settings, mode: Mode | None = None) -> Main[Engine]:
    return partial(_run, settings, mode or Mode())


async def _run(settings: Settings, mode: Mode, started: Callable[[Engine], object]) -> None:
    engine = None
    try:
        async with (
            open_backend(
                settings.location,
                backend=settings.runtime_backend,
                on_damage=settings.on_damage,
                on_unavailable="degrade" if mode.degrade else "raise",
                upgrade=upgrade,
                damage=mode.damage,
                disk=mode.disk,
                node=NodeOptions(settings.node_lease, guest=not settings.take_shards),
            ) as opened,
            answer_on_socket(engine := Engine(opened, settings, READERS, mode.loop)),
        ):
            await engine.run(lambda: started(engine))
    except StoreDamaged as damage:
        # SQLite's pages are read on demand, so the boot can meet damage that the opening did not.
        at_boot = engine is not None and engine.opened.path is not None and not engine.serving
        if not at_boot or mode.damage or settings.on_damage == "raise":
            raise
        await _run(settings, replace(mode, damage=damage), started)


@asynccontextmanager
async def _in_this_run(settings: Settings, mode: Mode) -> AsyncIterator[Running]:
    async def run(task_status: trio.TaskStatus[Engine]) -> None:
        with trio.CancelScope() as scope:

            def started(engine: Engine) -> None:
                # From here on only `close` ends it, so that the caller's clean-up can still write.
                scope.shield = True
                task_status.started(engine)

            await _run(settings, mode, started)

    async with open_task_group() as group:
        engine = await group.start(run)
        try:
            yield Running(engine, engine)
        finally:
            engine.close()


@asynccontextmanager
async def _in_a_thread(settings: Settings, mode: Mode) -> AsyncIterator[Running]:
    async with in_a_thread(engine_main(settings, mode)) as engine:
        yield Running(engine, ThreadLink(engine))
