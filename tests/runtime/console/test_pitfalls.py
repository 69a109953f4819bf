"""Where a console can mislead, or do more than was asked. In Chromium."""

import re

import pytest
from playwright.sync_api import expect

from perdure.console.request import ROWS
from perdure.console.urls import url
from tests.runtime.console.support import ADMIN_TOKEN, ask, ask_for_refund, bury, put, start_desk
from tests.runtime.console.tabs import press, shows, sign_in, told
from tests.runtime.server.support import eventually


@pytest.fixture(scope="module")
def unsaved(tmp_path_factory):
    server = start_desk(tmp_path_factory.mktemp("unsaved"), "--no-persist")
    yield server
    server.kill()


def dead(server):
    return [letter["body"] for letter in server.api("list_dead_letters")]


def bury_only(server, name, *bodies):
    server.api("purge_dead_letters")
    for body in bodies:
        bury(server, name, body)


@pytest.mark.parametrize("verb", ["Purge", "Retry"])
def test_all_means_the_dead_letters_that_were_listed(server, open_tab, name, verb):
    bury_only(server, name, 1, 2)
    tab = open_tab(url("/dead-letters"))
    for body in (3, 4):
        bury(server, name, body)
    press(tab, f"{verb} all")
    expect(tab.get_by_role("heading")).to_have_text(f"{verb} 2 dead letters?")
    bury(server, name, 5)
    press(tab, verb)
    told(tab, "2 dead letters")
    assert dead(server) == [3, 4, 5]


@pytest.mark.parametrize("lands_on", ["the same screen", "the next screen"])
def test_a_double_click_retries_one_letter(server, open_tab, name, lands_on):
    bury_only(server, name, 0, 1, 2, 3)
    tab = open_tab(url("/dead-letters"))
    # From now on a notice is on each screen, so the next row moves to the very same place.
    tab.get_by_role("button", name="Retry").first.press("Enter")
    told(tab, "Queued 1")
    retry = tab.get_by_role("button", name="Retry").first
    if lands_on == "the same screen":
        retry.dblclick()
    else:
        retry.click()
        expect(tab.get_by_role("listitem")).to_have_count(2)
        tab.mouse.down(click_count=2)
        tab.mouse.up(click_count=2)
    expect(tab.get_by_role("listitem")).to_have_count(2)
    told(tab, "Queued 1 dead letter again")
    tab.reload()
    assert dead(server) == [2, 3]


@pytest.mark.parametrize("scripts", [True, False])
def test_a_double_click_saves_one_snapshot_and_says_so(server, open_tab, name, scripts):
    server.api("kb_add", kb=name, text="a(1).")
    tab = open_tab(url("/kb/snapshots", name=name), java_script_enabled=scripts)
    tab.get_by_label("Name of the new snapshot").fill("s")
    form = {
        each.get_attribute("name"): each.input_value() for each in tab.locator(".goal input").all()
    }
    tab.get_by_role("button", name="Save a snapshot").dblclick()
    told(tab, "Saved the snapshot s")
    again = tab.request.post(tab.url, form=form)
    assert (again.status, "Saved the snapshot s" in again.text()) == (200, True)
    assert len(server.api("kb_snapshots", kb=name)) == 1


def test_a_dead_letter_is_found_by_agent_and_cause_and_opens_whole(server, open_tab, name):
    bury_only(server, "another", "lost")
    ask(server, name, 5)
    server.api(
        "set_timer", agent=name, name="nightly", body={"text": "long " * 5000 + "end"}, delay=0
    )
    eventually(lambda: len(dead(server)) == 3)
    tab = open_tab(url("/dead-letters"))
    for field, words, count in (("Agent", name[5:].upper(), 2), ("Cause", "keyerror", 1)):
        tab.get_by_label(field).fill(words)
        press(tab, "Filter")
        expect(tab.get_by_role("listitem")).to_have_count(count)
    press(tab, "Open")
    shows(tab, "Timer nightly", "long end", "Traceback (most recent call last)", "in planner")
    tab.go_back()
    press(tab, "Purge all that match")
    press(tab, "Purge")
    assert dead(server) == ["lost", 5]


def test_an_agent_whose_turns_keep_failing_says_so(server, open_tab, name):
    ask(server, name, {}), ask(server, name, {})
    tab = open_tab(url("/agents", state="failing"))
    shows(tab.get_by_role("row").filter(has_text=name), "failing")
    press(tab, name)
    shows(tab, "Its turns keep failing: 4 attempts in a row", "KeyError: 'plan'")
    expect(tab.get_by_role("main")).not_to_contain_text(re.compile("idle|0 failed"))
    ask(server, name, {"plan": 1})
    shows(tab.locator("#heading"), "idle")


def test_agents_are_found_by_a_part_of_the_name_filtered_and_paged_both_ways(server, open_tab):
    names = [f"shop/Harbour-{n:03}" for n in range(2 * ROWS + 1)]
    for number, name in enumerate(names):
        server.api("spawn", agent=name, kind="Boat" if number < 2 else "ai")
    server.api("terminate_agent", agent=names[1])
    tab = open_tab(url("/agents"))
    found = tab.locator("td a")
    tab.get_by_label("Name").fill("hARBOUR")
    for label, start in (
        ("Find", 0),
        ("Next", 50),
        ("Next", 100),
        ("Previous", 50),
        ("Previous", 0),
    ):
        press(tab, label)
        expect(found).to_have_text(names[start : start + ROWS])
    tab.get_by_label("Kind").fill("boat")
    for state, expected in (("Any state", names[:2]), ("terminated", names[1:2]), ("active", [])):
        tab.get_by_label("State").select_option(label=state)
        press(tab, "Find")
        expect(found).to_have_text(expected)
    shows(tab, "No match")
    tab.goto(url("/agents", q="harbor"))
    shows(tab, "No match")


def test_all_of_an_open_overview_moves_and_agrees_with_the_status(server, open_tab, name):
    tab = open_tab(url())
    turns = re.search(r"(\d+) turns?,", tab.locator("#store").inner_text())
    server.api("spawn", agent=name)
    for number in range(60):
        server.api("send", to=name, body=number)
    server.api("terminate_agent", agent=name)
    ask(server, f"{name} works", {"plan": 1})
    for _ in range(2):
        ask(server, f"{name} fails", {})
    status = server.api("status")
    for label in ("Agents", "Messages waiting", "Tasks waiting", "Dead letters"):
        figure = tab.locator("#figures div").filter(has_text=label).locator("dd")
        expect(figure).to_have_text(f"{status[label.lower().replace(' ', '_')]:,}")
    shows(tab.locator("#deepest"), name, "60 messages")
    shows(tab.locator("#store"), f"{int(turns[1]) + 1} turn")
    shows(tab.locator("#warnings"), f"{name} fails", *(text[1:] for text in status["warnings"]))
    shows(tab.locator("#heading"), "warning")


def test_a_number_and_its_text_look_different(server, open_tab, name):
    server.api("spawn", agent=name)
    for key, value in (("number", 5), ("text", "5")):
        server.api("remember", agent=name, key=key, value=value)
    tab = open_tab(url("/agent", name=name))
    expect(tab.locator(".value")).to_have_text(["5", '"5"'])
    press(tab, "text")
    expect(tab.locator(".value")).to_have_text('"5"')


def test_a_deep_link_is_followed_after_the_sign_in(server, open_tab, unsaved):
    server.api("spawn", agent=(name := "a/b &?#名"))
    tab = open_tab(address := url("/agent", name=name, tab="timers"), token=None)
    sign_in(tab, "mistyped")
    sign_in(tab, ADMIN_TOKEN)
    expect(tab).to_have_url(server.url + address)
    tab.goto(unsaved.url + url("/failures"))
    tab.goto(unsaved.sign_in_link)
    expect(tab.get_by_role("heading", level=1)).to_have_text("Failures")


def test_a_mistyped_knowledge_base_or_predicate_is_said_not_to_exist(server, open_tab):
    server.api("kb_add", kb="family", text="parent(ann, bob). :- dynamic adopted/1.")
    tab = open_tab(url("/kb/query", name="famly"))
    shows(tab, "The knowledge base famly does not exist")
    press(tab, "family")
    press(tab, "Query")
    for goal, button, said in (
        (
            "parnet(X, Y)",
            "Run",
            "parnet/2 does not exist in this knowledge base. Did you mean parent/2",
        ),
        ("findall(X, parent(X), L)", "Show the proof", "parent/1 does not exist"),
        ("member(X, [1]), adopted(X)", "Run", "The goal has no answers"),
    ):
        tab.get_by_label("Goal").fill(goal)
        press(tab, button)
        shows(tab, said)
        expect(tab.get_by_role("alert")).to_have_count(int("exist" in said))


def test_a_link_to_a_deleted_agent_names_it_and_leads_back(server, open_tab, name):
    bury(server, name, "lost")
    server.api("delete_agent", agent=name)
    tab = open_tab(url("/dead-letters", agent=name))
    for way_back in ("Go back", "Its dead letters"):
        press(tab, name)
        expect(tab.get_by_role("heading")).to_have_text(f"There is no agent named {name}")
        press(tab, way_back)
        shows(tab, '"lost"')


def test_a_server_that_saves_nothing_warns_on_every_screen(open_tab, unsaved):
    tab = open_tab(unsaved.url + url("/agents"), token=None)
    sign_in(tab, ADMIN_TOKEN)
    shows(tab, "Nothing is being saved")
    press(tab, "Overview")
    shows(tab, "Nothing is being saved", "not saved")
    expect(tab.locator(".good")).to_have_count(0)


def test_one_of_anything_is_singular(open_tab, unsaved):
    ask_for_refund(unsaved, "one")
    ask(unsaved, "two", {"plan": 1})
    unsaved.api("spawn", agent="three")
    unsaved.api("send", to="three", body=1)
    lease = unsaved.api("claim", agent="three")["lease"]
    unsaved.api("release", agent="three", lease=lease, error="no", give_up=True)
    unsaved.api("send", to="three", body=1), unsaved.api("assign", to="three", body=1)
    unsaved.api("kb_add", kb="k", text="a.")
    unsaved.api("kb_save_snapshot", kb="k", name="s")
    put(unsaved, "p", "x")
    tab = open_tab(unsaved.url + url(), token=None)
    sign_in(tab, ADMIN_TOKEN)
    texts = ""
    for address in (
        *map(url, ("", "/failures", "/dead-letters", "/projects")),
        url("/agent", name="three"),
        url("/agent", name="two", tab="logs"),
        url("/dead-letters/purge", end=1),
        url("/kb/snapshots", name="k"),
        url("/search", q="x"),
        *(url(f"/project{screen}", project="p") for screen in ("", "/changes", "/lint")),
        *(url(f"/page{screen}", project="p", path="a.md") for screen in ("", "/history")),
    ):
        tab.goto(unsaved.url + address)
        texts += tab.get_by_role("main").inner_text() + "\n"
    for one in ("message", "task", "entry", "attempt", "cause", "clause", "dead letter"):
        assert f"1 {one}" in texts
    assert re.findall(r"(?<![\w.,:-])1 (?:[a-z]+ )?[a-z]{2,}s\b", texts) == []
