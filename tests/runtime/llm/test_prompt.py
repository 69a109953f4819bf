"""The bounds of the prompt."""

from types import SimpleNamespace

from perdure import Skill
from perdure.llm import prompt
from perdure.llm.evolve import Context


def test_the_instructions_stay_bounded_and_say_what_they_leave_out():
    agent = SimpleNamespace(name="a", label="a", role="r" * 60_000)
    skills = [Skill(name=f"s{number}", description="d" * 5000) for number in range(100)]
    memory = {f"key{number:05}": "v" * 5000 for number in range(10_000)}
    context = Context([], [f"note {number}" for number in range(10_000)], "s" * 50_000)
    text = prompt.instructions(agent, skills, memory, context, None)
    assert len(text) < 40_000
    assert "9993 more keys, to read with the recall tool: key00007, " in text
    assert "93 more are left out" in text
    assert "note 9999" in text


def test_the_newest_exchanges_that_fit_are_kept():
    entries = [{"user": f"{number}" * 200, "agent": "a" * 200} for number in range(9)]
    for count_max, expected in [(2, "78"), (12, "678")]:
        kept = prompt.recent(entries, count_max=count_max, chars_max=1500)
        assert "".join(exchange["user"][0] for exchange in kept) == expected


def test_one_huge_exchange_is_cut_and_not_forgotten():
    [kept] = prompt.recent([{"user": "u" * 9000, "agent": "a" * 9000}], count_max=5, chars_max=1500)
    assert len(kept["user"] + kept["agent"]) == 1500
    assert kept["agent"].endswith("a [cut]")


def test_an_entry_that_another_program_logged_is_kept_as_text():
    kept = prompt.recent(["hello", {"n": 1}], count_max=5, chars_max=1500)
    assert [exchange["user"] for exchange in kept] == ["hello", '{"n": 1}']
