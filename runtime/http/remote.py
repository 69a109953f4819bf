"""The link behind `perdure.connect`: it repeats calls safely, and keeps its leases alive.

It runs in a trio thread of its own, so a lease is renewed even while its turn blocks a loop.
"""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import httpx2
import trio

from perdure.actors.actor import as_reply
from perdure.actors.mail import CLOSED, Call
from perdure.actors.operation import Operation
from perdure.actors.turns.claim import Claim, Claimed
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.release import Release
from perdure.actors.turns.working import Renew, WaitIdle
from perdure.http.client import HttpLink
from perdure.operating import GetProgress, GetStatus
from perdure.persist.errors import Error, OutcomeUnknown, QueueFull, StoreUnavailable

_DELAYS_S = (0.02, 1.0)
_CONNECT_S = 5
# For the first call, since a mistyped address is then as likely as a server that is starting.
_FIRST_PATIENCE_S = 5
# At a close: how long calls that only give a lease back may take.
_PARTING_S = 2


def _repeatable(op: Any) -> Any:
    """An operation that has no field for a key or a token is safe to repeat as it is."""
    if isinstance(op, Commit):
        following = op.next and replace(op.next, lease_time=None)
        return replace(op, repeatable=True, next=following)
    if isinstance(op, Claim):
        return replace(op, lease=op.lease or secrets.token_hex(10), lease_time=None)
    if "idempotency_key" in vars(op) and op.idempotency_key is None:
        return replace(op, idempotency_key=secrets.token_urlsafe(16))
    return op


class Remote:
    _nursery: trio.Nursery
    _http: HttpLink

    def __init__(self, url: str, token: str | None, retry_for: float) -> None:
        self.token = trio.lowlevel.current_trio_token()
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._retry_for = retry_for
        self._calls: set[Call] = set()
        self._leases: dict[str, trio.CancelScope] = {}
        self._closing = trio.Event()

    async def run(self, started: Callable[[], object]) -> None:
        async with httpx2.AsyncClient(
            base_url=self._url,
            headers=self._headers,
            # A call may wait for as long as it likes, and each that does holds a connection.
            timeout=httpx2.Timeout(None, connect=_CONNECT_S),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            trust_env=self._url.startswith("https:"),
        ) as client:
            self._http = HttpLink(client)
            await self._persist(GetProgress(), min(self._retry_for, _FIRST_PATIENCE_S))
            async with trio.open_nursery() as self._nursery:
                started()
                await self._closing.wait()
                for call in list(self._calls):
                    call.fail((OutcomeUnknown if call.op.spec.writes else StoreUnavailable)(CLOSED))
                self._nursery.cancel_scope.cancel()

    def close(self) -> None:
        self._closing.set()

    def submit(self, call: Call) -> None:
        if self._closing.is_set():
            call.fail(StoreUnavailable(CLOSED))
        else:
            call.pending = self._calls
            self._calls.add(call)
            self._nursery.start_soon(self._perform, call)

    async def _perform(self, call: Call) -> None:
        if call.done:
            return
        op = _repeatable(call.op)
        with trio.CancelScope() as scope:
            call.on_abandon = scope.cancel
            try:
                call.value = await self._answer(op)
            except Exception as error:
                call.fail(as_reply(error, op.spec.name))
                return
            if isinstance(claimed := call.value, Claimed):
                self._leases[claimed.lease] = holding = trio.CancelScope()
                self._nursery.start_soon(self._hold, claimed, holding)
                call.undo = partial(self._give_back, claimed)
                if call.done:
                    call.undo()
            call.release()

    async def _answer(self, op: Any) -> Any:
        if isinstance(op, WaitIdle):
            hosted = (await self._persist(GetStatus(), self._retry_for)).behaviors
            op = replace(op, kinds=[*op.kinds, *hosted])
        ends_a_turn = isinstance(op, Commit | Release)
        try:
            # A release is worth little waiting, since a lease also ends by itself.
            return await self._persist(
                op, _PARTING_S if isinstance(op, Release) else self._retry_for
            )
        except QueueFull:
            ends_a_turn = False
            raise
        finally:
            if ends_a_turn:
                self._let_go(op.lease)

    async def _persist(self, op: Operation[Any], patience_s: float) -> Any:
        """Patience counts from the first failure, and again after a call has waited for long."""
        ends = math.inf if op.timeout is None else time.monotonic() + op.timeout
        give_up_at, in_doubt, delay_s = None, False, _DELAYS_S[0]
        while True:
            began = time.monotonic()
            try:
                return await self._http.call(op)
            except (StoreUnavailable, OutcomeUnknown) as error:
                now, in_doubt = time.monotonic(), in_doubt or isinstance(error, OutcomeUnknown)
                if give_up_at is None or now - began > 2 * _CONNECT_S:
                    give_up_at = now + patience_s
                if now >= give_up_at:
                    gone = OutcomeUnknown if in_doubt else StoreUnavailable
                    raise gone(f"{self._url}: {error}") from error
            await trio.sleep(delay_s)
            delay_s = min(2 * delay_s, _DELAYS_S[1])
            if op.timeout:
                op = replace(op, timeout=max(0, ends - time.monotonic()))  # type: ignore[type-var]

    async def _hold(self, claimed: Claimed, scope: trio.CancelScope) -> None:
        with scope:
            lost: list[str] = []
            while not lost:
                await trio.sleep(claimed.lease_time / 4)
                with suppress(Error):
                    lost = await self._http.call(Renew([claimed.lease]))
            self._leases.pop(claimed.lease, None)

    def _let_go(self, lease: str) -> None:
        if scope := self._leases.pop(lease, None):
            scope.cancel()

    def _give_back(self, claimed: Claimed) -> None:
        self.submit(Call(Release(claimed.agent, claimed.lease), lambda _: None))
