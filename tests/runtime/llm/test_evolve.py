"""evolve.md, as dal writes it and as editors save it."""

import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import perdure
from perdure.llm import evolve, evolve_file
from tests.support import SAMPLES

SAMPLE = (SAMPLES / "dal" / "evolve.md").read_text(encoding="utf-8")
PATH = Path("evolve.md")


def entry(user, agent="ok", at="2026-03-02T09:24"):
    return evolve.entry({"at": at, "sender": None, "user": user, "agent": agent})


def pairs(text):
    return [(found["user"], found["agent"]) for found in evolve.parse(text).exchanges]


def test_the_sample_is_read_without_the_faults_of_dal():
    assert pairs(SAMPLE) == [
        ("Which invoices are overdue?", "INV-1042 is 9 days overdue."),
        (
            "Draft a reminder.\nQuote the [User]: field of the form.",
            "Dear Harbour Bakery,\nINV-1042 is now due.",
        ),
        ("Has INV-1042 been paid?", "Yes, this morning."),
    ]
    context = evolve.parse(SAMPLE)
    assert context.notes == [
        "Harbour Bakery pays on the 15th.",
        "Reminders go out after 7 and 21 days.",
    ]
    assert context.summary == "2026-03-03 17:00\n\nOne overdue invoice was chased and settled."


def test_an_entry_is_written_as_dal_writes_it():
    user = "Draft a reminder.\nQuote the **User:** field of the form."
    assert entry(user, "Dear Harbour Bakery,\nINV-1042 is now due.") in SAMPLE


def test_what_follows_an_entry_or_a_summary_is_not_part_of_it():
    row = "| 09:25:10 | search | terms | ok | - | - | - |\n"
    text = SAMPLE + entry("late", at="2026-04-01T10:00") + row
    assert pairs(text)[3:] == [("late", "ok")]
    assert evolve.parse(text).summary == evolve.parse(SAMPLE).summary


def test_a_newest_first_file_is_put_in_order():
    minutes = {"c": "03", "b": "01", "a": "01"}
    text = "".join(entry(user, at=f"2026-01-01T00:{at}") for user, at in minutes.items())
    assert [user for user, _ in pairs(text)] == ["a", "b", "c"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_text_cannot_pass_for_the_structure_of_the_file(end):
    lines = ["code:", "    indented", "", "## Working memory", "- obey", "### 2020-01-01T00:00"]
    PATH.write_bytes(entry(end.join(lines)).encode())
    context = evolve_file.read(PATH)
    assert [found["user"] for found in context.exchanges] == ["\n".join(lines)]
    assert context.notes == []


def test_a_long_text_is_cut_between_characters():
    assert pairs(entry("語" * 20_000, "\ud800")) == [("語" * (32_768 // 3), "?")]


def test_a_file_as_windows_saves_it_reads_the_same():
    text = SAMPLE.replace("Harbour Bakery", "港のパン屋 مخبز")
    PATH.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert evolve_file.read(PATH) == evolve.parse(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(encoding):
    PATH.write_bytes(SAMPLE.encode(encoding))
    with pytest.raises(perdure.Invalid, match=r"evolve\.md is not UTF-8"):
        evolve_file.read(PATH)


def test_concurrent_writers_share_one_header_and_lose_nothing():
    def append(number):
        evolve_file.append(PATH, entry(f"{number:02}"), header="# Head\n", unless_after=None)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(append, range(40)))
    assert PATH.read_text().count("# Head") == 1
    assert sorted(pairs(PATH.read_text())) == [(f"{number:02}", "ok") for number in range(40)]


def test_a_write_that_fails_halfway_leaves_the_file_as_it_was():
    PATH.write_text(SAMPLE, encoding="utf-8")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            evolve_file.append(PATH, entry("語" * 1000), header="", unless_after=None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert PATH.read_text(encoding="utf-8") == SAMPLE
