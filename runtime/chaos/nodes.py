"""One of several nodes under test, as seen from inside its process."""

import signal
import threading
from random import Random

import anyio
import anyio.lowlevel

from perdure.chaos.acks import appending_acks
from perdure.chaos.app import Subject
from perdure.chaos.children import Tell
from perdure.chaos.run import Life
from perdure.chaos.violations import Violation
from perdure.persist.backend import Writes
from perdure.persist.errors import OutcomeUnknown, StoreUnavailable
from perdure.persist.postgres.backend import PostgresBackend
from perdure.persist.postgres.transport import LETTERS
from perdure.task_group import open_task_group

# Has the node stop itself at the worst moment: with a commit decided on, and not yet sent.
FREEZE = signal.SIGUSR1
_RETRY_S = 0.05


def run_node(subject: Subject, seed: int, tell: Tell) -> None:
    _freeze_when_told()
    try:
        anyio.run(_work_until_terminated, subject, Random(seed), backend=subject.app.loop)
    except Exception as error:
        tell(Violation.from_error("a node", error))
    else:
        tell("left")


def _freeze_when_told() -> None:
    told, commit = threading.Event(), PostgresBackend._commit

    async def freezing(backend: PostgresBackend, writes: Writes) -> None:
        if told.is_set() and any(
            value and key.startswith(LETTERS) for key, value in writes.items()
        ):
            told.clear()
            signal.raise_signal(signal.SIGSTOP)
        await commit(backend, writes)

    signal.signal(FREEZE, lambda *_: told.set())
    signal.signal(signal.SIGCONT, lambda *_: told.clear())
    PostgresBackend._commit = freezing  # type: ignore[assignment, method-assign]


async def _work_until_terminated(subject: Subject, random: Random) -> None:
    with (
        appending_acks(subject.acks) as append,
        anyio.open_signal_receiver(signal.SIGTERM) as signals,
    ):
        async with open_task_group() as group:
            group.start_soon(_work, subject, Life(random, [], append))
            await anext(signals)
            group.cancel_scope.cancel()


async def _work(subject: Subject, life: Life) -> None:
    async with subject.open() as rt:
        while True:
            try:
                await subject.app.workload(rt, life)
            except* (StoreUnavailable, OutcomeUnknown):
                await anyio.sleep(_RETRY_S)
            await anyio.lowlevel.checkpoint()
