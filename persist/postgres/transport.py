"""What nodes send each other through the database.

Mail is for one node, and is taken at most once. Letters are ordinary rows for a shard, with keys
`letter/<token>/<number>/<shard>`, and stay until a commit deletes them. A notification only says
that looking is worthwhile.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

import trio

from perdure.persist import keys
from perdure.persist.backend import Row
from perdure.persist.errors import Error
from perdure.persist.postgres.connections import Database, Line, run_script
from perdure.persist.postgres.lease import ROSTER_CHANGED, Lease
from perdure.persist.postgres.schema import within

LETTERS = "letter/"
_LISTEN_AGAIN_S = 0.5

_SEND = """
    WITH sent AS (
        INSERT INTO perdure_mail (receiver, sender, body)
        SELECT receiver, %(sender)b, body
        FROM unnest(%(receivers)b::bigint[], %(bodies)b::bytea[]) AS mail (receiver, body)
    )
    SELECT pg_notify('perdure_' || id, '') IS NULL FROM unnest(%(told)b::bigint[]) AS id
"""
# One statement has one snapshot, so mail comes with every letter that was committed before it.
# A letter from another kind of store names no shard, and all nodes are shown it.
_RECEIVE = f"""
    WITH taken AS (DELETE FROM perdure_mail WHERE receiver = %(id)b RETURNING *)
    SELECT 'mail', number, sender, NULL, body FROM taken
    UNION ALL SELECT 'node', token, id, NULL, NULL FROM perdure_nodes
    UNION ALL SELECT 'letter', 0, 0, key, CASE
        WHEN split_part(key, '/', 4) = ANY (%(shards)b::text[]) THEN convert_to(value, 'UTF8') END
    FROM unnest(%(starts)b::text[], %(ends)b::text[]) AS unread (start, finish),
        LATERAL (SELECT * FROM perdure_rows WHERE {within("start", "finish")} OFFSET 0) AS letters
"""
_WITHDRAW = """
    DELETE FROM perdure_mail WHERE receiver = %(receiver)b AND sender = %(sender)b RETURNING body
"""


def letters_of(token: int) -> str:
    return LETTERS + keys.counter(token)


@dataclass(frozen=True)
class Delivery:
    # By sender, in the order sent.
    mail: list[tuple[int, bytes]]
    # In the order written.
    letters: list[Row]
    # The nodes that held a lease at that moment.
    live: set[int]


class Transport:
    """One token's commits are in order, so a bookmark for each token says what has been read."""

    def __init__(self, database: Database, lease: Lease) -> None:
        self._database = database
        self._lease = lease
        self._outward, self._inward, self._listener = (Line(database) for _ in range(3))
        self._listening: asyncio.Task[None] | None = None
        self._bookmarks: dict[int, str] = {}
        # Nothing has been read of this token's letters, or of any later one's.
        self._frontier = 0

    def rewind(self) -> None:
        self._bookmarks, self._frontier = {}, 0

    async def send(self, mail: list[tuple[int, bytes]], nudged: Collection[int]) -> None:
        receivers = [receiver for receiver, _ in mail]
        await self._outward.ask(
            _SEND,
            sender=self._lease.id,
            receivers=receivers,
            bodies=[body for _, body in mail],
            told=list({*receivers, *nudged}),
        )

    async def receive(self, shards: Collection[int]) -> Delivery:
        """Take this node's mail, and read the letters that others have written since last time."""
        unread = {mark: letters_of(token + 1) for token, mark in self._bookmarks.items()}
        unread[letters_of(self._frontier)] = keys.end_of(LETTERS)
        found = await self._inward.ask(
            _RECEIVE,
            id=self._lease.id,
            shards=["", *map(str, shards)],
            starts=list(unread),
            ends=list(unread.values()),
        )
        nodes = {token: id for kind, token, id, _, _ in found if kind == "node"}
        letters = sorted((key, body) for kind, _, _, key, body in found if kind == "letter")
        self._move_bookmarks(nodes, [key for key, _ in letters])
        mail = sorted((number, id, body) for kind, number, id, _, body in found if kind == "mail")
        return Delivery(
            [(id, body) for _, id, body in mail],
            [letter for letter in letters if letter[1] is not None],
            set(nodes.values()),
        )

    def _move_bookmarks(self, nodes: Mapping[int, int], read: list[str]) -> None:
        # The last letter of each token wins, and the space puts the bookmark just past it.
        newest = {int(key.split("/")[1]): key + " " for key in read}
        self._bookmarks = {
            token: newest.get(token) or self._bookmarks.get(token) or letters_of(token)
            for token, id in nodes.items()
            if id != self._lease.id
        }
        self._frontier = max(self._frontier - 1, *nodes, *newest, 0) + 1

    async def withdraw(self, receiver: int) -> list[bytes]:
        """Take back the mail that a node has not taken, and now never will."""
        found = await self._inward.ask(_WITHDRAW, receiver=receiver, sender=self._lease.id)
        return [body for (body,) in found]

    async def listen(self, hint: Callable[[], object]) -> None:
        """From now on, call `hint` in trio's thread whenever something may have come."""
        token = trio.lowlevel.current_trio_token()

        async def start() -> None:
            self._listening = asyncio.create_task(
                self._listen(lambda: token.run_sync_soon(hint, idempotent=True))
            )

        await self._database.portal.call(start)

    async def _listen(self, hint: Callable[[], object]) -> None:
        while True:
            with suppress(Error):
                async with self._listener.held() as connection:
                    await run_script(connection, "LISTEN perdure_{id}", id=self._lease.id)
                    # For whatever came while nobody was listening.
                    self._lease.hurry()
                    hint()
                    async for notice in connection.notifies():
                        (self._lease.hurry if notice.payload == ROSTER_CHANGED else hint)()
            await asyncio.sleep(_LISTEN_AGAIN_S)

    async def aclose(self) -> None:
        async def close() -> None:
            # Before Python 3.12, a `wait_for` inside psycopg can swallow a cancellation.
            while self._listening is not None and self._listening.cancel():
                await asyncio.wait([self._listening], timeout=_LISTEN_AGAIN_S)
            for line in (self._outward, self._inward, self._listener):
                await line.close()

        await self._database.portal.call(close)
