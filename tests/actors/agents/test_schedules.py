import datetime as dt
import time
from zoneinfo import ZoneInfo

import pytest
import trio

import perdure
from perdure.actors.agents.schedules import next_by_cron

BERLIN = "Europe/Berlin"


def firings(line, zone, start, count):
    now, found = dt.datetime.fromisoformat(start).timestamp(), []
    for _ in range(count):
        now = next_by_cron(line, zone, now)
        found.append(dt.datetime.fromtimestamp(now, ZoneInfo(zone)).isoformat()[5:])
    return found


def test_a_skipped_time_fires_just_after_the_gap():
    assert firings("30 2 * * *", BERLIN, "2027-03-27T12:00+01:00", 2) == [
        "03-28T03:00:00+02:00",
        "03-29T02:30:00+02:00",
    ]


@pytest.mark.parametrize("start", ["2027-10-31T02:30:00.5+02:00", "2027-10-31T02:10+01:00"])
def test_a_repeated_time_fires_once(start):
    assert firings("30 2 * * *", BERLIN, "2027-10-30T12:00+02:00", 1) == ["10-31T02:30:00+02:00"]
    assert firings("30 2 * * *", BERLIN, start, 1) == ["11-01T02:30:00+01:00"]


def test_a_star_for_the_minutes_of_a_certain_hour_changes_neither():
    assert firings("*/30 2 * * *", BERLIN, "2027-03-28T01:00+01:00", 1) == ["03-28T03:00:00+02:00"]
    assert firings("*/30 2 * * *", BERLIN, "2027-10-31T02:10+02:00", 2) == [
        "10-31T02:30:00+02:00",
        "11-01T02:00:00+01:00",
    ]


def test_an_hourly_line_fires_in_both_of_the_repeated_hours():
    assert firings("0 * * * *", BERLIN, "2027-10-31T01:30+02:00", 3) == [
        "10-31T02:00:00+02:00",
        "10-31T02:00:00+01:00",
        "10-31T03:00:00+01:00",
    ]


async def test_a_cron_timer_keeps_its_time_and_fires_once_after_downtime(autojump_clock):
    behaviors = {"k": lambda turn: turn.append("rung", turn.now())}
    async with perdure.open_runtime("memory:", behaviors=behaviors, start=False) as rt:
        agent = await rt.spawn("a", kind="k")
        await agent.set_timer("t", 1, cron="0 9 * * *", zone=BERLIN)
        (first,) = await agent.timers()
        await trio.sleep(3 * 86400)
        await agent.set_timer("t", 2, cron="0 9 * * *", zone=ZoneInfo(BERLIN))
        assert [(t.body, t.due) for t in await agent.timers()] == [(2, first.due)]
        await rt.start(), await rt.idle()
        assert len(await agent.log("rung")) == 1
        await trio.sleep(86400)
        rung = (await agent.log("rung"))[1].astimezone(ZoneInfo(BERLIN))
        assert (rung.hour, rung.minute) == (9, 0)


async def test_a_moment_in_any_zone_and_a_timedelta(autojump_clock):
    async with perdure.open_runtime("memory:") as rt:
        agent, moment = await rt.spawn("a"), dt.datetime(2100, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
        await agent.set_timer("far", None, at=moment)
        await agent.set_timer("near", None, delay=dt.timedelta(hours=1), every=dt.timedelta(1))
        near, far = await agent.timers()
        assert (far.due, near.every) == (moment.timestamp(), 86400)
        assert near.due == pytest.approx(time.time() + 3600, abs=60)


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        ({"cron": "every day"}, "no cron line"),
        ({"cron": "0 0 30 2 *"}, "cron line"),
        ({"cron": "0 9 * * *", "zone": "Berlin"}, "no time zone"),
        ({"cron": "0 9 * * *", "zone": "../etc/passwd"}, "no time zone"),
        ({"cron": "0 9 * * *", "delay": 1}, "takes no delay"),
        ({"at": dt.datetime(2100, 1, 1)}, "zone"),
        ({"delay": 1, "zone": BERLIN}, "goes with a cron line"),
        ({"delay": dt.timedelta(-1)}, "delay"),
        ({}, "one of delay"),
    ],
)
async def test_a_bad_schedule_changes_nothing(schedule, cause):
    async with perdure.open_runtime("memory:") as rt:
        agent = await rt.spawn("a")
        await agent.set_timer("t", "kept", delay=1000), await rt.send("a", None)
        with pytest.raises(perdure.Invalid, match=cause):
            await agent.set_timer("t", "new", **schedule)
        async with agent.turn() as turn:
            with pytest.raises(perdure.Invalid, match=cause):
                turn.set_timer("t", "new", **schedule)
        assert [timer.body for timer in await agent.timers()] == ["kept"]
