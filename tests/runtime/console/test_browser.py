"""Walks through the console in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from perdure.console.urls import url
from tests.runtime.console.support import ADMIN_TOKEN, bury, content_of, put

expect.set_options(timeout=30_000)


# Playwright runs an event loop on this thread, so it must be gone before another module's tests.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    assert path, "these tests need chromium on PATH; on Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_tab(browser, server):
    contexts = []

    def open_at(address, **options):
        contexts.append(browser.new_context(base_url=server.url, **options))
        tab = contexts[-1].new_page()
        tab.goto(url("/sign-in"))
        tab.get_by_label("Token").fill(ADMIN_TOKEN)
        press(tab, "Sign in")
        tab.goto(address)
        return tab

    yield open_at
    for context in contexts:
        context.close()


def press(tab, label):
    wanted = {"name": label, "exact": True}
    tab.get_by_role("button", **wanted).or_(tab.get_by_role("link", **wanted)).first.click()
    tab.wait_for_load_state()


def told(tab, text):
    expect(tab.get_by_role("status")).to_contain_text(text)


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
