"""A node's lease: a row in `perdure_nodes` that names its shards and its fencing token.

Each commit locks that row by its id and token. So a shard changes hands only when its holder has
given it up, or when the row is deleted, which waits for a commit under way and fails all later
ones. The row is deleted once it expires by the server's clock, or once its connection is gone.

A node whose trio loop is blocked says so in its row, which the next node that can take over then
deletes. Were it to let the lease run out, it would lose its open turns even if none could.
"""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import trio

from perdure.persist.errors import Error, StoreUnavailable
from perdure.persist.postgres import schema
from perdure.persist.postgres.connections import Connection, Database, Line, run_script
from perdure.persist.postgres.pulse import Pulse
from perdure.persist.postgres.roster import About, Member, share_of
from perdure.persist.values import records

logger = logging.getLogger("perdure")

ROSTER_CHANGED = "roster"
_BEATS_PER_LEASE = 6
# For so long a blocked loop costs nothing.
_BLOCKED_LEASES_MAX = 3

# A node's connection holds an advisory lock on its id for as long as it lives.
_ALIVE = "(expires > clock_timestamp() AND (id = {id} OR NOT pg_try_advisory_xact_lock_shared(id)))"
_ROSTER = f"""
    SELECT id, token, shards, about, current_setting('fsync') FROM perdure_nodes
    WHERE {{all}} OR {_ALIVE} ORDER BY joined, id;
"""
_EVICT = f"""
    DELETE FROM perdure_nodes WHERE id IN (
        SELECT id FROM perdure_nodes
        WHERE NOT {_ALIVE} OR {{steady}} AND (about ->> 'blocked')::boolean
        FOR UPDATE SKIP LOCKED
    );
"""
# Grants take turns, so that no shard has two holders and tokens are committed in order.
_TAKE_TURN = "SELECT pg_advisory_xact_lock('perdure_nodes'::regclass::oid::integer, 0);"
_TELL_ALL = f"SELECT pg_notify('perdure_' || id, '{ROSTER_CHANGED}') FROM perdure_nodes;"
_EXPIRY = "clock_timestamp() + make_interval(secs => {seconds})"

_JOIN = f"""
    SELECT pg_advisory_lock({{id}});
    {_TAKE_TURN}
    WITH former AS (DELETE FROM perdure_nodes WHERE id = {{former}} RETURNING *)
    INSERT INTO perdure_nodes VALUES (
        {{id}}, nextval('perdure_tokens'),
        coalesce((SELECT shards FROM former), ARRAY[]::integer[]),
        coalesce((SELECT joined FROM former), clock_timestamp()), {_EXPIRY}, {{about}}
    );
    {_EVICT}
    DELETE FROM perdure_mail WHERE NOT EXISTS (
        SELECT FROM perdure_nodes WHERE id IN (receiver, sender)
    );
    {_TELL_ALL}
"""
_RENEW = f"""
    UPDATE perdure_nodes SET expires = {_EXPIRY}, about = {{about}}
        WHERE id = {{id}} AND expires > clock_timestamp();
    {_EVICT}
"""
_TAKE = f"""
    {_TAKE_TURN}
    UPDATE perdure_nodes SET token = nextval('perdure_tokens'), shards = ARRAY (
        SELECT unnest({{shards}}::integer[])
        EXCEPT SELECT unnest(shards) FROM perdure_nodes WHERE id <> {{id}} ORDER BY 1
    ) WHERE id = {{id}};
    {_TELL_ALL}
"""
_LEAVE = f"DELETE FROM perdure_nodes WHERE id = {{id}}; {_TELL_ALL}"


def _members(rows: list[Any]) -> list[Member]:
    return [
        records.structure(about | {"id": id, "token": token, "shards": shards}, Member)
        for id, token, shards, about, _ in rows
    ]


async def read_roster(connection: Connection) -> list[Member]:
    """The nodes that are alive, for one who is none."""
    return _members(await run_script(connection, _ROSTER, id=0, all=False))


class Lease:
    """It is renewed on the private loop, so a behavior may block trio's for a while."""

    def __init__(self, database: Database, seconds: float, about: About) -> None:
        self.seconds = seconds
        self.id = 0
        self.token = 0
        self.roster: list[Member] = []
        # Why it is not held. A join clears it.
        self.failure: Error | None = StoreUnavailable("the node has not joined")
        # Called in trio's thread when the roster has changed, or the lease is lost.
        self.on_change: Callable[[], object] = lambda: None
        self.about = about
        self._database = database
        self._trio = trio.lowlevel.current_trio_token()
        self._line = Line(database)
        self._hurry = asyncio.Event()
        self._renewer: asyncio.Task[None] | None = None
        self._pulse = Pulse()
        # When it last found its own loop standing still.
        self._stalled_at = -math.inf
        self._blocked = False

    async def join(self) -> None:
        """Get a new lease, which inherits the shards of the former one if that is still there."""
        await self._database.portal.call(self._join)

    async def take(self, shards: Collection[int]) -> frozenset[int]:
        own = await self._database.portal.call(lambda: self._change(_TAKE, shards=sorted(shards)))
        return frozenset(own.shards)

    async def leave(self) -> None:
        await self._database.portal.call(self._leave)

    def describe(self, **news: Any) -> None:
        """The others read it after the next renewal."""
        self.about = replace(self.about, **news)

    def hurry(self) -> None:
        """On the private loop: renew now, and so read the roster."""
        self._hurry.set()

    async def _join(self) -> None:
        await self._stop_renewing()
        await self._line.close()
        with self._database.severing_after(self.seconds):
            async with self._line.held() as connection:
                await schema.prepare(connection, self._database.address, writing=True)
                await schema.raise_format(connection, self._database.address)
        former, self.id = self.id, secrets.randbits(52) + 1
        self.failure = None
        await self._change(_JOIN, former=former)
        self._renewer = asyncio.create_task(self._renew())

    async def _leave(self) -> None:
        await self._stop_renewing()
        if self.failure is None:
            self.failure = StoreUnavailable("the node has left")
            with suppress(Error), self._database.severing_after(self.seconds):
                async with self._line.held() as connection:
                    await run_script(connection, _LEAVE, id=self.id)
        await self._line.close()

    async def _stop_renewing(self) -> None:
        renewer, self._renewer = self._renewer, None
        if renewer is not None:
            self._hurry.set()
            await renewer

    async def _renew(self) -> None:
        while self.failure is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), self.seconds / _BEATS_PER_LEASE)
            self._hurry.clear()
            if self._renewer is None:
                return
            with suppress(Error):
                await self._change(_RENEW)

    async def _change(self, script: str, **values: Any) -> Member:
        address, (blocked, steady) = self._database.address, self._examine()
        about = records.dump(replace(self.about, blocked=blocked)).decode()
        values |= {"id": self.id, "seconds": self.seconds, "about": about}
        values |= {"steady": steady, "all": True}
        try:
            if self.failure is not None:
                raise StoreUnavailable(str(self.failure))
            with self._database.severing_after(self.seconds):
                async with self._line.held() as connection:
                    rows = await run_script(connection, script + _ROSTER, **values)
            roster = _members(rows)
            if (own := next((each for each in roster if each.id == self.id), None)) is None:
                raise StoreUnavailable(f"this node's lease on {address} has ended")
            schema.require_fsync(address, rows[0][-1])
        except Error as error:
            self.failure = self.failure or error
            self._database.sever()
            self._tell()
            raise
        self.token = own.token
        if roster != self.roster:
            self.roster = roster
            self._tell()
        return own

    def _examine(self) -> tuple[bool, bool]:
        """Whether it should give way to another node, and whether another should give way to it."""
        blocked_s, now = self._pulse.take(), time.monotonic()
        if blocked_s > self.seconds:
            self._stalled_at = now
        # Nodes that were blocked together get the time to say that they run again.
        steady = now - self._stalled_at > self.seconds / 2
        blocked = blocked_s > _BLOCKED_LEASES_MAX * self.seconds and self._is_needed()
        if blocked and not self._blocked:
            logger.warning(
                "the event loop has been blocked for %.0f s; another node may now take over",
                blocked_s,
            )
        self._blocked = blocked
        return blocked, steady

    def _is_needed(self) -> bool:
        """A guest that neither has shards nor is due any holds nobody up."""
        holds = any(each.shards for each in self.roster if each.id == self.id)
        return holds or bool(share_of(self.id, self.roster))

    def _tell(self) -> None:
        with suppress(trio.RunFinishedError):
            self._trio.run_sync_soon(lambda: self.on_change())
