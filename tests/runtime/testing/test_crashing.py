import random
import re

import pytest
import trio

import perdure
from perdure.testing import crash_everywhere


async def setup(rt):
    await rt.spawn("ada")


async def move_in_two_calls(rt, notes):
    await rt.agent("ada").remember("from", -5)
    notes.append("taken")
    await rt.agent("ada").remember("to", 5)


async def books_balance(rt, notes):
    assert sum((await rt.agent("ada").memory()).values()) == 0, "money is lost"


async def nothing(rt, notes):
    pass


def test_a_failure_says_how_to_repeat_it_alone():
    with pytest.raises(AssertionError, match=r"after a kill at call \d+ .*money is lost") as first:
        crash_everywhere(move_in_two_calls, books_balance, setup=setup, seed=7)
    only = re.search(r"seed=7, only='(.*)'", str(first.value))[1]
    with pytest.raises(AssertionError) as second:
        crash_everywhere(move_in_two_calls, books_balance, setup=setup, seed=7, only=only)
    assert str(second.value).partition("money")[0] == str(first.value).partition("money")[0]


def test_a_check_that_returns_false_fails():
    async def check(rt, notes):
        return sum((await rt.agent("ada").memory()).values()) == 0

    with pytest.raises(AssertionError, match=r"after a kill .*the check returned False"):
        crash_everywhere(move_in_two_calls, check, setup=setup)


def test_a_failure_of_pytests_own_says_how_to_repeat_it_too():
    async def check(rt, notes):
        if not notes:
            pytest.fail("nothing was taken")

    with pytest.raises(pytest.fail.Exception, match=r"(?s)nothing was taken.*only='kill@0'"):
        crash_everywhere(move_in_two_calls, check, setup=setup)


def test_every_call_is_tried_and_each_run_has_new_notes():
    seen = []

    async def check(rt, notes):
        seen.append((notes, sorted(await rt.agent("ada").memory())))

    options = {"setup": setup, "crashes": ["cut"], "during_recovery": False}
    assert crash_everywhere(move_in_two_calls, check, **options) == len(seen) - 1
    # The first run has no crash. Each change is a write and a sync.
    assert seen[1:5] == [([], [])] * 2 + [(["taken"], ["from"])] * 2
    assert seen[5] == seen[-1] == seen[0] == (["taken"], ["from", "to"])


def test_a_second_crash_strikes_the_recovery():
    checks = []

    async def check(rt, notes):
        checks.append(None)
        assert len(checks) < 4

    with pytest.raises(AssertionError, match=r"(?s)and another at call 1 .*only='cut@0\+1'"):
        crash_everywhere(move_in_two_calls, check, setup=setup, crashes=["cut"])


def test_a_failure_with_no_crash_comes_out_as_itself():
    with pytest.raises(perdure.NotFound, match="with no crash"):
        crash_everywhere(move_in_two_calls, books_balance)


@pytest.mark.parametrize("pause", [trio.sleep_forever, lambda: trio.sleep(0.1)])
def test_a_check_that_would_wait_for_ever_fails(pause):
    async def check(rt, notes):
        while not notes:
            await pause()

    with pytest.raises(AssertionError, match="the check waits for something that never happens"):
        crash_everywhere(move_in_two_calls, check, setup=setup)


def test_the_callers_random_numbers_are_left_alone():
    before = random.getstate()
    crash_everywhere(move_in_two_calls, nothing, setup=setup, only="tear@1")
    assert random.getstate() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crashes": "cut"}, "crashes is a list"),
        ({"crashes": []}, "crashes is a list"),
        ({"crashes": ["fire"]}, "not 'fire'"),
        ({"seed": "x"}, "seed is a whole number"),
        ({"only": "7"}, "like 'cut@7'"),
        ({"only": "cut@999"}, "ends before the crash"),
        ({"setup": lambda rt: None}, "setup must be an async function"),
        ({"backend": "sqlite"}, "leave out backend"),
        ({"crashs": ["cut"]}, "is not a setting"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(perdure.Invalid, match=message):
        crash_everywhere(nothing, nothing, **options)


async def test_it_cannot_be_called_from_trio():
    with pytest.raises(perdure.Invalid, match="plain def"):
        crash_everywhere(nothing, nothing)
