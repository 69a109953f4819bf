"""The message bus: the actor that carries every send and every letter, in the order given.

A letter is a row, written in its sender's change and deleted in the change that applies it. The
bus finds those rows again at boot. Its task also runs the actors that have none of their own.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import orjson
import trio

from perdure.actors.core.dead_letters import bury_letter
from perdure.actors.core.letter_crashes import LetterCrashes
from perdure.actors.core.mail import Letter, Mail
from perdure.actors.core.operation import LETTERS, Address, Operation
from perdure.actors.core.wakeup import Wakeup
from perdure.persist import keys
from perdure.persist.backend import Row
from perdure.persist.errors import StoreUnavailable
from perdure.persist.memory import MemoryBackend
from perdure.persist.store import SYNCED
from perdure.persist.values import records
from perdure.persist.values.records import Encoded

if TYPE_CHECKING:
    from perdure.actors.core.context import ActorContext

PREFIX = "letter/"
JOBS = "job/"

# Mail that keeps causing more mail gives way to other tasks after so many hops.
_HOPS_MAX = 8


def letter_text(op: Operation[Any], receipt: tuple[str, str] | None = None) -> Encoded:
    return records.dump((op.spec.name, op, *(receipt or ())))


def job_key(address: Address) -> str:
    return f"{JOBS}{address[0].table}/{keys.escape(address[1])}"


class MessageBus:
    def __init__(self, node: ActorContext) -> None:
        self._node = node
        self._mailbox: deque[Mail] = deque()
        self._ready: deque[Callable[[], Awaitable[None]]] = deque()
        self._wakeup = Wakeup()
        self._next_number = 0
        # Whether a row may be slow to read.
        self.may_wait = not isinstance(node.backend, MemoryBackend)
        # How many letters each receiver has yet to apply.
        self.in_transit: dict[Address | None, int] = {}
        # Those of them that wait because their receiver is full.
        self.blocked: dict[Address | None, set[Letter]] = {}
        # The next piece of each job.
        self.jobs: dict[Address | None, Letter] = {}
        # While a boot reads the letters in turn, new ones are left in the store behind them.
        self._behind = False

    async def load(self) -> None:
        """Apply what the last process left, a page at a time."""
        store, crashes = self._node.store, await LetterCrashes.load(self._node)
        page, last = await store.page(PREFIX, None, SYNCED)
        self._behind = last is not None or crashes.has_suspects
        await self._skip_used_numbers(page, last)
        found = await self._node.backend.scan(JOBS) + page
        while found:
            await crashes.apply(found, self.read, self.carry_letter)
            if not self._behind:
                break
            after = page[-1][0] if page else None
            found = page = (await store.page(PREFIX, after, store.newest))[0]
        self._behind = False
        await crashes.tidy()

    async def _skip_used_numbers(self, page: list[Row], last: str | None) -> None:
        while page:
            # One that several nodes have left has more segments.
            self._next_number = int(page[-1][0].split("/")[1]) + 1
            page, last = await self._node.store.page(PREFIX, last, SYNCED) if last else ([], None)

    def read(self, key: str, text: bytes, fault: str | None = None) -> Letter:
        """One that is unreadable, or has a `fault`, is bound for the dead letters instead."""
        if fault is None:
            try:
                name, fields, *receipt = orjson.loads(text)
                op = records.structure(fields, LETTERS[name])
                letter = Letter(op, key, op.owner(), is_job=key.startswith(JOBS))
                letter.receipt = (receipt[0], receipt[1]) if receipt else None
                return letter
            except (ImportError, OSError) as error:
                # Its class is imported at first use, and the letter is not at fault if that fails.
                raise StoreUnavailable(f"the letter {key} could not be read: {error}") from error
            except Exception as error:
                fault = f"unreadable: {error!r}"
        op = bury_letter(key, Encoded(text), fault, self._node.now())
        return Letter(op, key, op.owner())

    def seal(
        self, writes: dict[str, bytes | None], ops: list[Operation[Any]], awaited: bool
    ) -> list[Letter]:
        """Stage a change with its letters. They are `awaited` if a caller waits for them."""
        store, letters, drafts = self._node.store, [], []
        for op in ops:
            key = self._next_key(to := op.owner(), awaited and not op.background)
            self._next_number += 1
            if (size_bytes := op.brief_bytes) is None or self._behind:
                writes[key] = letter_text(op)
            else:
                drafts.append((key, partial(letter_text, op), size_bytes))
            letters.append(Letter(op, key, to))
        # Only now, since a fault above must not leave half of the change to be committed.
        batch = store.stage(writes)
        for draft in drafts:
            store.draft(*draft)
        for letter in letters:
            letter.batch = batch
        return [] if self._behind else letters

    def _next_key(self, to: Address | None, awaited: bool) -> str:
        return PREFIX + keys.counter(self._next_number)

    def carry(self, mail: Mail) -> None:
        self._mailbox.append(mail)
        self._node.in_motion += 1
        self._wakeup.notify()

    def carry_letter(self, letter: Letter) -> None:
        self.in_transit[letter.to] = self.in_transit.get(letter.to, 0) + 1
        self.carry(letter)

    def expect(self, job: Letter) -> None:
        """Count the next piece of a job, which is carried later."""
        self.in_transit[job.to] = self.in_transit.get(job.to, 0) + 1
        self.jobs[job.to] = job
        if job.cause is not None:
            job.cause.letters_out += 1

    def resume(self, job: Letter) -> None:
        self.carry(job)

    def block(self, letter: Letter) -> None:
        self.blocked.setdefault(letter.to, set()).add(letter)

    def full_receivers(self) -> set[tuple[str, str]]:
        """The table and name of each actor at which letters wait for room."""
        return {(to[0].table, to[1]) for to in self.blocked if to}

    def delivered(self, letter: Letter) -> None:
        letter.done = True
        if letter.is_job and self.jobs.get(letter.to) is letter:
            del self.jobs[letter.to]
        if self.blocked and letter in (waiting := self.blocked.get(letter.to, set())):
            waiting.remove(letter)
            if not waiting:
                del self.blocked[letter.to]
                self._node.announce_room()
        if left := self.in_transit.pop(letter.to) - 1:
            self.in_transit[letter.to] = left
        elif not self.in_transit:
            self._node.announce_idle()

    def discharge(self, letter: Letter) -> None:
        """The call that caused the letter need wait for it no longer."""
        if call := letter.cause:
            letter.cause = None
            call.letters_out -= 1
            if not call.letters_out:
                store = self._node.store
                store.release(store.newest, call.release)

    def run_soon(self, handle: Callable[[], Awaitable[None]]) -> None:
        """Have an actor with no task of its own handle one piece of its mail."""
        self._ready.append(handle)
        if self._wakeup.sleeper is not None:
            self._wakeup.notify()

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        self._node.store.shared_task = trio.lowlevel.current_task() if self.may_wait else None
        while True:
            for _ in range(_HOPS_MAX):
                await self._make_round()
                if not (self._mailbox or self._ready):
                    await self._wakeup.wait()
                    break
            else:
                await trio.lowlevel.checkpoint()

    async def _make_round(self) -> None:
        """Each piece is handled before the next is delivered."""
        node, mailbox, ready = self._node, self._mailbox, self._ready
        for _ in range(len(ready)):
            await ready.popleft()()
        for _ in range(len(mailbox)):
            node.in_motion -= 1
            node.deliver(mailbox.popleft())
            for _ in range(len(ready)):
                await ready.popleft()()
