"""An actor: a mailbox around a state machine, with its own supervision.

An operation's rows and letters are staged as one change, and its reply waits at the output gate
while the actor goes on to the next. An operation that raises stages nothing, and the state is
loaded again if it may have been touched.

Bulk work is a job: a chain of pieces, each a change of bounded size that stores the next as a
letter. Other actors are served in between, and a boot goes on where the last process stopped.

Actors share the task of the bus, since waking a task costs as much as a small operation. One gets a
task of its own while it waits for the database, and for good if it is of a kind that often waits.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Coroutine, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import trio

from perdure.actors.core.bus import job_key, letter_text
from perdure.actors.core.dead_letters import Bury, bury_letter
from perdure.actors.core.machine import ROOM, Machine, Rows
from perdure.actors.core.mail import Call, Letter, Mail
from perdure.actors.core.operation import Address, Continue, Forward, Refuse, Wait
from perdure.actors.core.receipts import apply_for_receipt, apply_once
from perdure.actors.core.waiting import WaitingRoom
from perdure.actors.core.wakeup import Wakeup
from perdure.persist.errors import Error, StoreUnavailable
from perdure.persist.task_sharing import resume, steps_aside

if TYPE_CHECKING:
    from perdure.actors.core.context import ActorContext

logger = logging.getLogger("perdure")


def as_reply(error: Exception, what: str) -> Error:
    """Pass a refusal on. Anything else is a fault of ours, which is logged in full."""
    if isinstance(error, Error):
        return error
    logger.error("%s failed unexpectedly", what, exc_info=error)
    fault = Error(f"{what} failed unexpectedly: {error!r}")
    fault.__cause__ = error
    return fault


class Actor:
    __slots__ = (
        "_deferred",
        "_due",
        "_is_aside",
        "_mailbox",
        "_next",
        "_node",
        "_retired",
        "_rows",
        "_waiting",
        "_wakeup",
        "address",
        "machine",
        "used",
    )

    def __init__(self, address: Address, node: ActorContext, *, own_task: bool) -> None:
        self.address = address
        self.machine: Machine | None = None
        self.used = True
        self._node = node
        self._rows = Rows(node)
        # Each call here is a caller who waits, so the mailbox is as long as they are many.
        self._mailbox: deque[Mail] = deque()
        self._waiting: WaitingRoom | None = None
        # During a job, and until what it has deferred is through, the only mail to be handled.
        self._next: Mail | None = None
        self._deferred: deque[Mail] | None = None
        # The mail in the mailbox, and any that is being handled.
        self._due = 0
        self._wakeup = Wakeup() if own_task else None
        self._retired = self._is_aside = False

    def post(self, mail: Mail) -> None:
        self._mailbox.append(mail)
        self._schedule()

    def wake(self, topic: Hashable) -> None:
        if self._waiting is not None and topic in self._waiting.topics:
            self._put_first(self._waiting.call_firsts(topic))

    def _put_first(self, woken: list[Mail]) -> None:
        for mail in woken:
            self._node.alarms.clear(mail)
            if self._deferred is None:
                self._mailbox.appendleft(mail)
                self._schedule()
            else:
                self._deferred.appendleft(mail)

    def _schedule(self) -> None:
        node = self._node
        self._due += 1
        node.in_motion += 1
        if self._wakeup is not None:
            self._wakeup.notify()
        else:
            node.bus.run_soon(self._try_next if node.bus.may_wait else self.handle_next)

    @property
    def has_waiters(self) -> bool:
        return self._waiting is not None and bool(self._waiting.topics)

    def retire_if_idle(self) -> bool:
        if (
            not (self._due or self._next or self.has_waiters)
            and self._rows.gate.synced
            and (self.machine is None or self.machine.can_passivate)
        ):
            self.retire()
        return self._retired

    def retire(self) -> list[Mail]:
        """End an actor that has no mail due, and give the mail that it had set aside."""
        left = [*(self._waiting or ()), *(self._deferred or ())]
        self._waiting = self._deferred = None
        self._retired = True
        if self._wakeup is not None:
            self._wakeup.notify()
        return left

    @trio.lowlevel.enable_ki_protection
    async def run(self) -> None:
        while self._wakeup is not None and not self._retired:
            if self._due:
                await self.handle_next()
            else:
                await self._wakeup.wait()

    async def _try_next(self) -> None:
        if self._mailbox and not self._is_aside and await steps_aside(piece := self.handle_next()):
            self._is_aside = True
            self._node.start_soon(partial(self._go_on_aside, piece))

    @trio.lowlevel.enable_ki_protection
    async def _go_on_aside(self, piece: Coroutine[Any, Any, None]) -> None:
        await resume(piece)
        while self._mailbox:
            await self.handle_next()
        self._is_aside = False

    async def handle_next(self) -> None:
        node, mail = self._node, self._mailbox.popleft()
        while node.store.congested:
            await node.store.wait_for_room()
        op = mail.op
        if self._deferred is not None and mail is not self._next and not op.overtakes:
            self._deferred.append(mail)
        else:
            if not mail.done:
                sequel = None
                try:
                    machine = self.machine or await self._activate()
                    line, waiting = op.queues_in, self._waiting
                    if line is not None and waiting and waiting.is_behind_others(mail, line):
                        outcome: Any = line
                    elif op.idempotency_key is not None:
                        outcome = await apply_once(op, op.idempotency_key, machine)
                    elif type(mail) is Letter and mail.receipt is not None:
                        outcome = await apply_for_receipt(op, mail.receipt, machine)
                    else:
                        outcome = await op.apply(machine)
                    if machine.has_unrecorded:
                        await machine.record_change()
                    if machine.may_have_sequel:
                        is_next = not (self._mailbox or self._next or type(outcome) is Continue)
                        if sequel := machine.take_sequel(is_next):
                            following = await sequel.op.apply(machine)
                    machine.settle()
                except Exception as error:
                    if sequel is not None:
                        self._separate(machine, mail, sequel)
                        await self.handle_next()
                        return
                    self._refuse(mail, error)
                else:
                    self._conclude(mail, outcome)
                    if sequel is not None:
                        sequel.wrote = sequel.wrote or self._rows.gate
                        self._conclude(sequel, following)
            if self._waiting is not None:
                self._put_first(self._waiting.call_after(mail))
            if mail is self._next:
                self._admit_next()
        self.used = True
        self._due -= 1
        node.in_motion -= 1

    def _separate(self, machine: Machine, mail: Mail, sequel: Call) -> None:
        """The fault in a shared change may be the sequel's, so each gets a change of its own."""
        machine.end_change()
        self.machine = None
        self._rows.begin()
        self._mailbox.appendleft(mail)
        self.post(sequel)

    def _admit_next(self) -> None:
        if self._deferred:
            self._next = self._deferred.popleft()
            self.post(self._next)
        else:
            self._next = self._deferred = None

    def _conclude(self, mail: Mail, outcome: object) -> None:
        if type(outcome) is Wait:
            self._stage(mail)
            self._park(mail, outcome)
        elif type(outcome) is Continue:
            self._continue(mail, outcome)
        elif isinstance(mail, Letter):
            if mail.asker is not None and type(outcome) is Refuse:
                mail.asker.error = outcome.error
            elif mail.asker is not None:
                mail.asker.value = outcome
            self._consume(mail)
        elif type(outcome) is Forward:
            self._stage(mail)
            mail.op = outcome.to
            if outcome.optional:
                mail.stored = self._rows.gate
            # A worker is then free in time for what it has just sent.
            (self._node.deliver if mail.op.scheduled else self._node.bus.carry)(mail)
        else:
            self._stage(mail, cause=mail)
            if type(outcome) is Refuse:
                mail.error = outcome.error
            else:
                mail.value = outcome
            if not mail.letters_out:
                self._answer(mail)

    def _continue(self, mail: Mail, outcome: Continue) -> None:
        """The next piece follows this one's effects, so that no job gets ahead of the disk."""
        bus = self._node.bus
        job = Letter(outcome.job, job_key(self.address), self.address, is_job=True)
        job.receipt = outcome.receipt
        job.cause, job.asker = (mail, mail) if isinstance(mail, Call) else (mail.cause, mail.asker)
        pace = Call(job.op, lambda _: bus.resume(job))
        if isinstance(mail, Letter):
            self._remove_row(mail)
        self._rows.put(job.key, letter_text(job.op, job.receipt))
        self._stage(mail, job.cause, pace)
        bus.expect(job)
        if isinstance(mail, Letter):
            bus.delivered(mail)
            bus.discharge(mail)
        if not pace.letters_out:
            self._node.store.release(self._rows.gate, pace.release)
        self._next, self._deferred = job, self._deferred or deque()

    async def _activate(self) -> Machine:
        machine_type, name = self.address
        machine = machine_type(name, self._rows, self._node)
        await machine.load()
        self.machine = machine
        return machine

    def _stage(self, mail: Mail, cause: Call | None = None, pace: Call | None = None) -> None:
        rows, node = self._rows, self._node
        if rows.writes or rows.letters:
            awaited = cause is not None or pace is not None
            if rows.letters:
                letters = node.bus.seal(rows.writes, rows.letters, awaited)
                rows.gate = node.store.newest
            else:
                letters, rows.gate = [], node.store.stage(rows.writes)
            for letter in letters:
                if awaited and not letter.op.background:
                    letter.cause = pace if pace is not None and letter.op.bulky else cause
                    if letter.cause is not None:
                        letter.cause.letters_out += 1
                node.bus.carry_letter(letter)
            if isinstance(mail, Call) and mail.wrote is None:
                mail.wrote = rows.gate
            if rows.told:
                rows.gate.then(partial(node.feed.add, rows.told))
        elif not (rows.woken or rows.told):
            return
        if self._waiting is not None:
            for topic in rows.woken:
                self.wake(topic)
        rows.begin()

    def _answer(self, call: Call) -> None:
        if call.wrote is not None and not call.wrote.synced:
            # A forwarded call may have left changes with other actors.
            self._rows.gate = self._node.store.newest
        self._node.store.release(self._rows.gate, call.release)

    def _remove_row(self, letter: Letter) -> None:
        if self._node.store.unstage(letter.key, letter.batch):
            self._rows.gate = letter.batch
        else:
            self._rows.delete(letter.key)

    def _consume(self, letter: Letter) -> None:
        self._remove_row(letter)
        self._stage(letter, letter.cause)
        self._node.bus.delivered(letter)
        self._node.bus.discharge(letter)

    def _park(self, mail: Mail, wait: Wait) -> None:
        node, self._waiting = self._node, self._waiting or WaitingRoom()
        if isinstance(mail, Call):
            if mail.done:
                return
            node.hold(mail, partial(self._leave_line, mail, wait))
        else:
            node.bus.discharge(mail)
            node.bus.block(mail)
        self._waiting.add(mail, wait)
        if wait.topic == ROOM:
            node.waiting_for_room[self] = None
        if wait.retry_in is not None:
            node.alarms.set(self, node.clock() + wait.retry_in, partial(self.wake, wait.topic))

    def _leave_line(self, mail: Mail, wait: Wait) -> None:
        if self._waiting is not None:
            self._waiting.remove(mail, wait)
            if mail.op.queues_in is not None:
                self.wake(wait.topic)

    def _refuse(self, mail: Mail, error: Exception) -> None:
        rows = self._rows
        if self.machine is not None:
            self.machine.end_change()
        touched = rows.writes or rows.letters or (self.machine and self.machine.unsettled)
        if touched or not isinstance(error, Error):
            self.machine = None
        rows.begin()
        reply = as_reply(error, mail.op.spec.name)
        if isinstance(mail, Call):
            mail.error = reply
            self._answer(mail)
        elif isinstance(error, StoreUnavailable):
            # The letter is not at fault. Recovery will carry it again.
            raise error
        elif isinstance(mail.op, Bury):
            logger.error("the letter %s stays in the store, unapplied: %s", mail.key, reply)
            self._node.bus.delivered(mail)
            self._node.bus.discharge(mail)
        else:
            if mail.asker is not None:
                mail.asker.error = reply
            rows.send(bury_letter(mail.key, letter_text(mail.op), str(reply), self._node.now()))
            self._consume(mail)
