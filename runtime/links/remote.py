"""The link behind `perdure.connect`: it repeats calls safely, and keeps its leases alive.

It runs in a trio thread of its own, so a lease is renewed even while its turn blocks a loop.
"""

import math
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2
import trio

from perdure.actors.core.actor import as_reply
from perdure.actors.core.mail import CLOSED, Call
from perdure.actors.core.operation import Operation
from perdure.actors.turns.claim import Claim
from perdure.actors.turns.claimed import Claimed
from perdure.actors.turns.commit import Commit
from perdure.actors.turns.release import Release
from perdure.actors.turns.working import Renew, WaitIdle
from perdure.actors.waits.approvals import ListApprovals
from perdure.admin.progress import GetProgress
from perdure.admin.status import GetStatus
from perdure.links.http import HttpLink
from perdure.persist.errors import Error, NotAllowed, OutcomeUnknown, QueueFull, StoreUnavailable

_DELAYS_S = (0.02, 1.0)
_CONNECT_S = 5
# For the first call, since a mistyped address is then as likely as a server that is starting.
_FIRST_PATIENCE_S = 5
# At a close: how long calls that only give a lease back may take.
_PARTING_S = 2
# A silent host is given up after 25 s. macOS calls the first option TCP_KEEPALIVE.
_PROBES = {"TCP_KEEPIDLE": 10, "TCP_KEEPALIVE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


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


def _without_waiting(op: Operation[Any]) -> Operation[Any] | None:
    """The same claim, answered at once. None if the operation claims nothing."""
    if isinstance(op, Commit) and op.next is not None:
        return replace(op, next=replace(op.next, timeout=0))
    return replace(op, timeout=0) if isinstance(op, Claim) else None


def _transport(url: str) -> httpx2.AsyncHTTPTransport:
    """A call may wait for as long as it likes, so only TCP's probes notice a host that is gone."""
    probing = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in _PROBES.items()
        if hasattr(socket, name)
    ]
    # A proxy would read the token of a plain request.
    secure, host = urlsplit(url).scheme == "https", urlsplit(url).hostname or ""
    return httpx2.AsyncHTTPTransport(
        # Each call that waits holds a connection.
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        proxy=getproxies().get("https") if secure and not proxy_bypass(host) else None,
        socket_options=probing,
        # Loading the certificates takes longer than all the rest of connecting.
        verify=secure,
    )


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
            timeout=httpx2.Timeout(None, connect=_CONNECT_S),
            transport=_transport(self._url),
        ) as client:
            self._http = HttpLink(client)
            try:
                await self._persist(GetProgress(), min(self._retry_for, _FIRST_PATIENCE_S))
            except NotAllowed:
                # An approver may call little else. Any other refusal comes again.
                await self._http.call(ListApprovals(agent=""))
            async with trio.open_nursery() as self._nursery:
                started()
                await self._closing.wait()
                for call in list(self._calls):
                    stop = call.on_abandon
                    call.fail((OutcomeUnknown if call.op.spec.writes else StoreUnavailable)(CLOSED))
                    if stop is not None:
                        stop()
                self._nursery.cancel_scope.cancel()

    def close(self) -> None:
        self._closing.set()

    def submit(self, call: Call) -> None:
        if self._closing.is_set():
            call.fail(StoreUnavailable(CLOSED))
        else:
            call.pending = self._calls
            self._calls.add(call)
            # Shielded, so that a close does not cut short what follows an abandonment.
            scope = trio.CancelScope(shield=True)
            call.on_abandon = scope.cancel
            self._nursery.start_soon(self._perform, call, scope)

    async def _perform(self, call: Call, scope: trio.CancelScope) -> None:
        op = _repeatable(call.op)
        with scope:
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
        if scope.cancelled_caught and (last := _without_waiting(op)) is not None:
            await self._part(last)

    async def _part(self, op: Operation[Any]) -> None:
        """Repeat a claim that was abandoned, since its reply may have been on the way."""
        with trio.move_on_after(_PARTING_S, shield=True), suppress(Error):
            if isinstance(claimed := await self._http.call(op), Claimed):
                await self._release(claimed)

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
                with trio.move_on_after(claimed.lease_time / 2), suppress(Error):
                    lost = await self._http.call(Renew([claimed.lease]))
            self._leases.pop(claimed.lease, None)

    def _let_go(self, lease: str) -> None:
        if scope := self._leases.pop(lease, None):
            scope.cancel()

    def _give_back(self, claimed: Claimed) -> None:
        self._let_go(claimed.lease)
        if not self._closing.is_set():
            self._nursery.start_soon(self._release, claimed)

    async def _release(self, claimed: Claimed) -> None:
        with trio.move_on_after(_PARTING_S, shield=True), suppress(Error):
            await self._http.call(Release(claimed.agent, claimed.lease))
