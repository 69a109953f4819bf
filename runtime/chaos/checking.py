"""Judges a store by what was acknowledged.

The check runs on a copy. So the next life recovers from the crash's own files, and a store that
fails is still as the crash left it.
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio

from perdure.admin.check import Check
from perdure.chaos.acks import read_acks
from perdure.chaos.app import Subject
from perdure.chaos.violations import Violation, require
from perdure.persist.local.disk import Disk, reporting
from perdure.persist.local.location import logs_of
from perdure.persist.local.lock import lock_briefly


def check(subject: Subject, timeout_s: float) -> Violation | None:
    acknowledged = read_acks(subject.acks)
    with tempfile.TemporaryDirectory(prefix="perdure-check-") as folder:
        copy = replace(subject, store=_copy_files(subject.store, Path(folder)))
        try:
            anyio.run(judge, copy, acknowledged, timeout_s, backend=subject.app.loop)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # What `pytest.fail` raises is no Exception.
            return Violation.from_error("the check", error)
    return None


def _copy_files(store: Path, folder: Path) -> Path:
    with reporting(f"copy {store}"):
        lock = lock_briefly(store, shared=True)
        try:
            for file in filter(Path.exists, (store, *logs_of(Disk(), store))):
                shutil.copyfile(file, folder / file.name)
        finally:
            if lock:
                lock.release()
    return folder / store.name


async def judge(subject: Subject, acknowledged: list[Any], timeout_s: float) -> None:
    async with subject.open() as rt:
        await rt._link.call(Check())
        with anyio.move_on_after(timeout_s) as waiting:
            await rt.idle()
        require(
            not waiting.cancelled_caught,
            f"the behaviors still had work after {timeout_s:g} s; any errors are in the output",
        )
        verdict = await subject.app.invariant(rt, acknowledged)
    require(verdict is not False, "the invariant returned False")
