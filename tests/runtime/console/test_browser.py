"""Walks through the console in Chromium."""

import datetime as dt
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from playwright.sync_api import expect

from perdure.console.urls import url
from tests.runtime.console.support import ADMIN_TOKEN, bury, content_of, put
from tests.runtime.console.tabs import press, sign_in, told


def test_edit_diff_revert_and_forget_without_javascript(server, open_tab, name):
    original = "\n# Plan\r\n\nShip on Monday.\n"
    first = put(server, name, original)
    tab = open_tab(url("/page", project=name, path="a.md"), java_script_enabled=False)
    press(tab, "Edit")
    editor = tab.get_by_label("Markdown")
    editor.fill(editor.input_value().replace("Monday", "Friday"))
    press(tab, "Save")
    told(tab, "Saved")
    assert content_of(server, name) == original.replace("Monday", "Friday")

    press(tab, "History")
    press(tab, "Diff")
    expect(tab.locator(".removed")).to_contain_text("Monday")
    expect(tab.locator(".added")).to_contain_text("Friday")
    press(tab, f"Revert to {first[7:15]}")
    assert "Friday" in content_of(server, name)
    press(tab, "Revert")
    told(tab, "Reverted")
    assert content_of(server, name) == original

    press(tab, "History")
    press(tab, "Forget history")
    expect(tab.get_by_role("heading")).to_have_text("Forget the history of /fs/a.md?")
    press(tab, "Forget history")
    told(tab, "freed 1 version")
    versions = server.api("page_history", project=name, path="a.md")["versions"]
    assert [version["kept"] for version in versions] == [True, False, True]


def test_a_conflict_loses_no_text_whichever_side_is_chosen(server, open_tab, name):
    put(server, name, "first")
    tab = open_tab(url("/page/edit", project=name, path="a.md"))
    editor = tab.get_by_label("Markdown")
    editor.fill("mine")
    put(server, name, "theirs")
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("Not saved")
    press(tab, "Reload theirs")
    expect(editor).to_have_value("theirs")
    expect(tab.get_by_label("Your text")).to_have_value("mine")

    editor.fill("both")
    for button, newer in (("Save", "theirs again"), ("Keep mine", "and again")):
        put(server, name, newer)
        press(tab, button)
        expect(tab.locator(".removed")).to_contain_text(newer)
        expect(editor).to_have_value("both")
    press(tab, "Keep mine")
    told(tab, "Saved")
    assert content_of(server, name) == "both"


def test_a_deleted_page_is_restored_on_a_phone(server, open_tab, name):
    put(server, name, "wide" * 200)
    phone = {"width": 360, "height": 700}
    tab = open_tab(url("/page", project=name, path="a.md"), viewport=phone)
    for label in ("Delete", "Delete", name, "Deleted", "Restore", "Restore"):
        press(tab, label)
        assert tab.evaluate("document.documentElement.scrollWidth") == phone["width"]
    told(tab, "Restored")
    assert content_of(server, name) == "wide" * 200


def test_a_dead_letter_is_retried_by_keyboard(server, open_tab, name):
    message_id = bury(server, name, "try again")
    tab = open_tab(url("/dead-letters"))
    tab.get_by_role("listitem").filter(has_text=message_id).get_by_role("link", name=name).focus()
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    told(tab, "Queued 1 dead letter again")
    assert [message["id"] for message in server.api("list_messages", agent=name)] == [message_id]


def test_the_charts_follow_the_runtime(server, open_tab, name):
    server.api("spawn", agent=name)
    tab = open_tab(url())
    server.api("send", to=name, body="wait")
    status = server.api("status")
    depth = status["messages_waiting"] + status["tasks_waiting"]
    expect(tab.locator("[data-chart=depth] strong")).to_have_text(f"{depth:,}")


def test_a_link_from_another_site_signs_in_and_the_manifest_is_sound(browser, serve):
    server = serve()
    with browser.new_context() as context:
        tab = context.new_page()
        tab.goto(f"data:text/html,<a href='{server.sign_in_link}'>Console</a>")
        press(tab, "Console")
        expect(tab.get_by_role("heading", level=1)).to_have_text("Overview")
        found = context.new_cdp_session(tab).send("Page.getAppManifest")
        assert found["errors"] == []
        icons = [icon["url"] for icon in found["manifest"]["icons"]]
        assert [context.request.get(icon).status for icon in icons] == [200] * 3


def type_and_save(tab, text):
    tab.get_by_label("Markdown").fill(text)
    press(tab, "Save")


@pytest.mark.parametrize("scripts", [True, False])
def test_going_back_into_the_editor_overwrites_nobody(server, open_tab, name, scripts):
    put(server, name, "first")
    tab = open_tab(url("/page", project=name, path="a.md"), java_script_enabled=scripts)
    press(tab, "Edit")
    type_and_save(tab, "by A")
    told(tab, "Saved")
    put(server, name, "by B")
    tab.go_back()
    expect(tab.get_by_label("Markdown")).to_have_value("by A")
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("Not saved")
    expect(tab.get_by_label("Markdown")).to_have_value("by A")
    assert content_of(server, name) == "by B"


@pytest.mark.parametrize("meanwhile", [["new"], ["new", "present"]])
def test_forgetting_is_refused_after_any_save(server, open_tab, name, meanwhile):
    put(server, name, "old"), put(server, name, "present")
    tab = open_tab(url("/page/history", project=name, path="a.md"))
    press(tab, "Forget history")
    for text in meanwhile:
        put(server, name, text)
    press(tab, "Forget history")
    expect(tab.get_by_role("alert")).to_contain_text("changed meanwhile")
    versions = server.api("page_history", project=name, path="a.md")["versions"]
    assert {version["kept"] for version in versions} == {True}


def test_text_that_was_set_aside_outlasts_further_conflicts(server, open_tab, name):
    put(server, name, "first")
    tab = open_tab(url("/page/edit", project=name, path="a.md"))
    aside = tab.get_by_label("Your text")
    put(server, name, "theirs")
    type_and_save(tab, "mine")
    press(tab, "Reload theirs")
    put(server, name, "theirs again")
    type_and_save(tab, "half merged")
    expect(tab.locator(".removed")).to_contain_text("theirs again")
    expect(tab.get_by_label("Markdown")).to_have_value("half merged")
    expect(aside).to_have_value("mine")
    press(tab, "Reload theirs")
    expect(aside).to_have_value("half merged\n\n* * *\n\nmine")


def test_a_draft_outlasts_the_sign_in_and_keeps_its_guard(server, open_tab, name):
    put(server, name, "first")
    tab = open_tab(url("/page/edit", project=name, path="a.md"))
    tab.context.clear_cookies()
    type_and_save(tab, "an hour's work")
    put(server, name, "theirs")
    sign_in(tab, "mistyped")
    sign_in(tab, ADMIN_TOKEN)
    expect(tab.get_by_label("Markdown")).to_have_value("an hour's work")
    press(tab, "Save")
    press(tab, "Keep mine")
    told(tab, "Saved")
    assert content_of(server, name) == "an hour's work"


def test_a_draft_is_shown_to_a_sign_in_that_may_not_save_it(server, open_tab, name):
    tab = open_tab(url("/page/edit", project=name, path="a.md"))
    tab.context.clear_cookies()
    type_and_save(tab, "an hour's work")
    sign_in(tab, server.api("create_token", name=name, role="read-only"))
    expect(tab.get_by_role("alert")).to_contain_text("needs the member role")
    expect(tab.get_by_label("Your text")).to_have_value("an hour's work")


def test_without_javascript_the_sign_in_leaves_the_draft_on_its_screen(open_tab, name):
    tab = open_tab(url("/page/edit", project=name, path="a.md"), java_script_enabled=False)
    tab.context.clear_cookies()
    type_and_save(tab, "an hour's work")
    with tab.context.expect_page() as opened:
        sign_in(tab, ADMIN_TOKEN)
    expect(opened.value.get_by_role("heading", level=1)).to_have_text("Overview")
    expect(tab.get_by_label("Your text")).to_have_value("an hour's work")


def test_leaving_the_editor_warns_only_of_unsaved_text(server, open_tab, name):
    put(server, name, "first")
    tab, asked = open_tab(url("/page/edit", project=name, path="a.md")), []
    tab.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    press(tab, "Cancel")
    press(tab, "Edit")
    tab.get_by_label("Markdown").fill("second")
    with tab.expect_event("dialog"):
        tab.get_by_role("link", name="Cancel").click(no_wait_after=True)
    press(tab, "Save")
    told(tab, "Saved")
    assert (asked, content_of(server, name)) == (["beforeunload"], "second")


def test_a_new_page_at_a_taken_path_can_be_given_another(server, open_tab, name):
    put(server, name, "theirs")
    tab = open_tab(url("/page/new", project=name))
    path = tab.get_by_role("textbox", name="Path")
    path.fill("a.md")
    type_and_save(tab, "mine")
    expect(tab.get_by_role("alert")).to_contain_text("already exists")
    path.fill("b.md")
    press(tab, "Save")
    told(tab, "Saved")
    assert (content_of(server, name), content_of(server, name, "b.md")) == ("theirs", "mine")


@pytest.mark.parametrize(
    ("key", "path", "text"),
    [
        ("/kv/notes/plan.md", "notes/plan.md", "---\nnot: [yaml\n---\nOne\r\ntwo"),
        ("/drafts\\new", "drafts-new.md", "Worth keeping."),
    ],
    ids=["block", "path"],
)
def test_a_memory_entry_is_saved_as_it_was_shown(server, open_tab, name, key, path, text):
    server.api("spawn", agent=name)
    server.api("remember", agent=name, key=key, value=text)
    tab = open_tab(url("/agent/entry", name=name, key=key))
    tab.get_by_label("Project").fill(name + " ")
    server.api("remember", agent=name, key=key, value="unseen")
    press(tab, "Save to wiki")
    told(tab, "Saved to the wiki")
    assert content_of(server, name, path).endswith(text)


def test_a_reverted_page_says_who_reverted_it_and_when(server, open_tab, name):
    old = put(server, name, "one")
    put(server, name, "two")
    tab = open_tab(url("/sign-in"))
    sign_in(tab, server.api("create_token", name=name))
    tab.goto(url("/page/diff", project=name, path="a.md", version=old))
    press(tab, f"Revert to {old[7:15]}")
    press(tab, "Revert")
    row = server.api("page_history", project=name, path="a.md")["versions"][0]
    at = dt.datetime.fromtimestamp(row["at"], dt.UTC)
    expect(tab.locator(".facts")).to_contain_text(f"Reverted by{name} At{at:%F %T}")


def test_a_page_that_begins_with_a_rule_shows_all_its_text(server, open_tab, name):
    tab = open_tab(url())
    for top in ("Opening words", "# Opening words", "\nOpening words: here\n", "Opening words: [x"):
        put(server, name, f"---\n{top}\n---\nThe rest")
        tab.goto(url("/page", project=name, path="a.md"))
        expect(tab.get_by_role("article")).to_contain_text(re.compile("Opening words.*rest", re.S))


def test_spaces_around_a_typed_project_or_path_do_not_count(server, open_tab, name):
    put(server, name, "first")
    tab = open_tab(url("/page/new"))
    tab.get_by_label("Project").fill(name + " ")
    tab.get_by_role("textbox", name="Path").fill(" b.md ")
    type_and_save(tab, "second")
    told(tab, "Saved")
    assert content_of(server, name, "b.md") == "second"


def test_forgetting_counts_versions_whose_text_is_shared(server, open_tab, name):
    for text in ("shared", "own", "present"):
        put(server, name, text)
    put(server, name, "shared", "b.md")
    tab = open_tab(url("/page/forget", project=name, path="a.md"))
    press(tab, "Forget history")
    told(tab, "Forgot 2 versions, which freed 3 bytes. The text of 1 is still in another page")


def test_search_marks_the_start_of_a_word_and_chinese_and_japanese(server, open_tab, name):
    put(server, name, "Keep **running** [the kiln](b.md).\n\n退款政策说明。東京タワーに行く")
    tab = open_tab(url("/project", project=name))
    for words, marked in (("runn", "running"), ("政策", "政策"), ("タワー", "タワー")):
        tab.get_by_role("searchbox").fill(words)
        press(tab, "Search")
        expect(tab.locator("mark")).to_have_text(marked)
        expect(tab.get_by_role("listitem")).to_contain_text("Keep running the kiln. 退款政策说明")


def test_a_wikilink_is_followed_and_a_missing_one_is_marked(server, open_tab, name):
    put(server, name, "[[seed list|Seeds]] and [[Unwritten]]")
    put(server, name, "Beans", "garden/Seed list.md")
    tab = open_tab(url("/page", project=name, path="a.md"))
    expect(tab.locator("a.missing")).to_have_text("Unwritten")
    press(tab, "Seeds")
    expect(tab.get_by_role("article")).to_have_text("Beans")


def test_500_pages_are_sorted_and_paged_both_ways_on_a_phone(server, open_tab, name):
    names = [f"{'Pp'[n % 2]}age {n}.md" for n in range(1, 501)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(put, server, name, "text"), [*names, "zoo/a.md"]))
    names.insert(0, "zoo/")
    tab = open_tab(url("/project", project=name), viewport={"width": 360, "height": 700})
    for label, start in (("Next", 50), ("Last", 500), ("Previous", 450), ("First", 0)):
        expect(tab.get_by_role("link", name=label, exact=True)).to_be_in_viewport()
        press(tab, label)
        expect(tab.locator("td a")).to_have_text(names[start : start + 50])
        expect(tab.locator(".pager")).to_contain_text(f"{start + 1} to")
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
    assert tab.locator("td a").first.bounding_box()["height"] >= 40
