"""The workers' behavior, which does what the job in its input says."""

from itertools import count

import trio

import perdure
from tests.model.world import DAY_S


class PlannedFailure(Exception):
    pass


def delay_of(days):
    """Half a day early, so that the seconds which a round takes never matter."""
    return (days - 0.5) * DAY_S


async def dawdle(rounds):
    for _ in range(rounds):
        await trio.lowlevel.checkpoint()


class Worker:
    """Its attributes outlive every crash."""

    def __init__(self):
        # The tokens of the commands whose effect someone has been shown.
        self.shown = set()
        # The runtime would take an assertion for one more failed attempt.
        self.complaints = []
        self._stamps = count(1)
        self._saved = {}

    async def __call__(self, turn):
        if turn.type == "task_result":
            return await self._record(turn, f"result of {turn.body['token']}")
        if turn.type == "task_failed":
            return await self._record(turn, turn.type)
        job = turn.body
        self.shown.add(job["token"].partition(".")[0])
        if job["wait"]:
            await self._record(turn, f"before {job['token']}", job.get("stamp"))
            await self._record(turn, f"{job['token']} got {await self._wait(turn, *job['wait'])}")
        elif job["shared"]:
            turn.append("shared", job["token"])
        else:
            await self._record(turn, job["token"], job.get("stamp"))
        if job["once"]:
            await self._call_once(turn)
        saw = await self._rewrite(turn, job["key"], job["dawdle"])
        for verb, target, child in job["then"]:
            if verb == "timer":
                turn.set_timer(child["token"], child, delay=delay_of(target))
            else:
                getattr(turn, verb)(target, child | {"stamp": next(self._stamps)})
        if turn.attempt <= job["failures"]:
            raise PlannedFailure
        return {"token": job["token"], "saw": repr(saw)}

    async def _wait(self, turn, kind, target, child):
        """Those that wait for a time do so for none, since `idle` would not wait with them."""
        try:
            match kind:
                case "sleep":
                    return await turn.sleep(0)
                case "approval":
                    return (await turn.approval(None, timeout=0)).expired
                case "signal":
                    turn.signal(turn.agent_name, turn.id, child["token"])
                    return await turn.wait_for(turn.id)
                case "ask":
                    return (await turn.ask(target, child | {"stamp": next(self._stamps)}))["token"]
                case "gather":
                    return (await turn.gather([turn.assign(target, child)]))[0]["token"]
                case "first":
                    return (await turn.first([turn.assign(target, child)]))[1]["token"]
        except perdure.TaskFailed:
            return "a failure"

    async def _record(self, turn, token, stamp=None):
        lane = (turn.sender, turn.topic) if stamp and turn.source == "message" else None
        turn.remember("total", await turn.recall("total", 0) + 1)
        turn.append("done", {"token": token, "lane": lane, "stamp": stamp})

    async def _rewrite(self, turn, key, rounds):
        """Changes nothing, unless a conflict goes unnoticed: then it undoes a client's write."""
        value = await turn.recall(key)
        await dawdle(rounds)
        if value is None:
            turn.forget(key)
        else:
            turn.remember(key, value)
        return value

    async def _call_once(self, turn):
        async def stamp():
            return next(self._stamps)

        result = await turn.once("stamp", stamp)
        if self._saved.setdefault((turn.agent_name, turn.id), result) != result:
            self.complaints.append(f"{turn!r} lost the result that `once` had saved")
