"""Using a tab of a real browser."""

from playwright.sync_api import expect

PHONE = {"width": 360, "height": 700}

expect.set_options(timeout=30_000)


def press(tab, label, within=None):
    wanted, place = {"name": label, "exact": True}, within or tab
    place.get_by_role("button", **wanted).or_(place.get_by_role("link", **wanted)).first.click()
    tab.wait_for_load_state()


def told(tab, text):
    expect(tab.get_by_role("status")).to_contain_text(text)


def sign_in(tab, token):
    tab.get_by_label("Token").fill(token)
    press(tab, "Sign in")


def shows(place, *texts):
    """In any order, within a locator or the main part of a tab."""
    place = place.get_by_role("main") if hasattr(place, "goto") else place
    for text in texts:
        expect(place).to_contain_text(text, use_inner_text=True)
