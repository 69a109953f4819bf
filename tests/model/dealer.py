"""Chooses commands and jobs at random."""

from datetime import UTC, datetime
from decimal import Decimal
from itertools import count

from tests.model import commands as do
from tests.model.world import (
    ALWAYS,
    CLIENTS,
    DESKS,
    LOGS,
    PAGES,
    QUEUE,
    SINK,
    TRAYS,
    WORKERS,
)

TOPICS = ("news", "a/b")
WAITS = ("sleep", "approval", "signal", "ask", "gather", "first")
VALUES = [
    *(None, True, 1, 1.0, float("nan"), 2**70, Decimal("0.10"), datetime(2030, 1, 2, tzinfo=UTC)),
    *("", 'tab\t"line"\n}}', "λ\ud800", "long " * 400, b"\0\xff"),
    *([], {"a": [1, {"b": None}]}, {1: (2, 3)}, {frozenset()}),
]
# Keys and results are kept for seven days.
REPEAT_DAYS_MAX = 5


class Dealer:
    def __init__(self, rng):
        self._rng = rng
        self._tokens = count(1)
        # (day, client, command, outcome) for each keyed command that was carried out.
        self._repeatable = []
        # Some trials leave out whole kinds of command, so that the others pile up.
        self._emphasis = [rng.choice([0, 1, 1, 3]) for _ in range(40)]

    def carried_out(self, day, client, command, outcome):
        if isinstance(command, do.Delete):
            # An agent's keys go with it.
            self._repeatable = [
                old for old in self._repeatable if getattr(old[2], "agent", None) != command.agent
            ]
        if not (command.takes_key and command.keyed) or outcome in do.REFUSALS:
            return None
        self._repeatable.append((day, client, command, outcome))
        return do.Repeat(self._token(), command, outcome)

    def scripts(self, world):
        """What each client does in the next round."""
        rng = self._rng
        if rng.random() < 0.15:
            return {0: [self._solo()]}
        clients = rng.sample(CLIENTS, rng.randint(1, len(CLIENTS)))
        return {c: [self._command(c, world) for _ in range(rng.randint(1, 6))] for c in clients}

    def _token(self):
        return str(next(self._tokens))

    def _solo(self):
        rng, token = self._rng, self._token()
        subscriber = rng.choice([*WORKERS, SINK])
        return rng.choice(
            [
                *[do.Subscribe(token, subscriber, rng.choice(TOPICS), rng.random() < 0.7)] * 4,
                *[do.Spawn(token, WORKERS[-1])] * 2,
                do.Delete(token, WORKERS[-1]),
                do.PurgeDeadLetters(token),
            ]
        )

    def _command(self, client, world):
        rng, token, name = self._rng, self._token(), LOGS[client]
        worker, key = rng.choice(WORKERS), self._key(client)
        desk, tray, page = DESKS[client], TRAYS[client], PAGES[client]
        passive, queue = rng.choice([desk, tray]), rng.choice([worker, QUEUE])
        priority, timer = rng.choice(do.PRIORITIES), f"{name}-{rng.randrange(2)}"
        job = self._job(token) | {"stamp": int(token)}
        task = self._job(token, shared=queue == QUEUE)
        alarm = self._job(token, timers=False), rng.randint(1, 2), rng.random() < 0.3
        menu = [
            (6, do.Remember(token, worker, key, rng.choice(VALUES))),
            (1, do.Remember(token, passive, key, rng.choice(VALUES))),
            (2, do.Recall(token, worker, key)),
            (2, do.Forget(token, worker, key)),
            (3, do.Append(token, worker, name)),
            (1, do.Evolve(token, passive)),
            (1, do.Update(token, passive)),
            (2, do.SetTimer(token, worker, timer, *alarm)),
            (1, do.CancelTimer(token, worker, timer)),
            (6, do.Send(token, worker, name, job)),
            (3, do.Send(token, desk, name, job)),
            (3, do.Ask(token, worker, name, job | {"key": key})),
            (2, do.Publish(token, rng.choice(TOPICS), name, job)),
            (4, do.Assign(token, queue, task, priority)),
            (3, do.Assign(token, tray, job, priority)),
            (2, do.AssignAndWait(token, queue, task, priority)),
            (4, do.TakeTurn(token, passive)),
            (1, do.CancelOldestTask(token, tray)),
            (1, do.Interrupt(token, rng.choice(WORKERS[:2]), rng.randrange(20))),
            (0.5, do.Delete(token, passive)),
            (1, do.RegisterSkill(token, name)),
            (2, do.PutPage(token, page, world.pages[page][-1])),
            (0.5, do.DeletePage(token, page)),
            (1, do.Fold(token)),
        ]
        weights = [weight * self._emphasis[place] for place, (weight, _) in enumerate(menu)]
        if passive not in world.agents and rng.random() < 0.5:
            return do.Spawn(token, passive)
        recent = [
            do.Repeat(token, command, outcome)
            for day, sender, command, outcome in self._repeatable
            if sender == client and world.day - day <= REPEAT_DAYS_MAX and _stays(command)
        ]
        if recent and rng.random() < 0.08:
            return rng.choice(recent)
        [(_, command)] = rng.choices(menu, weights)
        command.keyed = rng.random() < 0.6
        return command

    def _key(self, client):
        return f"{LOGS[client]}/{self._rng.randrange(2)}"

    def _job(self, token, *, shared=False, timers=True):
        """Nobody knows who will do a shared job, so it has no effects that come back to them."""
        rng, then = self._rng, []
        verbs = ["send", "send", "publish"]
        if not shared:
            verbs += ["assign", "timer"] if timers else ["assign"]
        for place in range(rng.choice([0, 1, 1, 2]) if token.count(".") < 2 else 0):
            verb = rng.choice(verbs)
            target = rng.choice(
                {
                    "send": [*WORKERS, *WORKERS, SINK, SINK, "nobody"],
                    "publish": TOPICS,
                    "assign": [*WORKERS, QUEUE],
                    "timer": [1, 2],
                }[verb]
            )
            # A timer that set another would move it off the middle of the day.
            child = self._job(
                f"{token}.{place}", shared=target == QUEUE, timers=timers and verb != "timer"
            )
            then.append((verb, target, child))
        wait = None
        if not shared and token.count(".") < 2 and rng.random() < 0.2:
            wait = (rng.choice(WAITS), rng.choice(WORKERS), self._job(f"{token}.w", timers=timers))
        return {
            "token": token,
            "wait": wait,
            "shared": shared,
            "key": self._key(rng.choice(CLIENTS)),
            "dawdle": rng.choice([0, 0, 3, 30]),
            "once": not shared and rng.random() < 0.15,
            "failures": rng.choices([0, 1, ALWAYS], [90, 8, 2])[0],
            "then": then,
        }


def _stays(command):
    """Whether its key will still be there, should its agent be deleted earlier in the round."""
    return getattr(command, "agent", None) not in (*DESKS, *TRAYS)
