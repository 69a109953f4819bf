"""Takes the README's picture of the console."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from perdure.console.urls import url
from tests.runtime.console.support import ask, ask_for_refund, start_desk
from tests.support import ROOT

AGENT = "customer/42"


def refund(server, order, note, *, meanwhile=None):
    sent, approval = ask_for_refund(server, AGENT, order)
    if meanwhile is not None:
        ask(server, AGENT, meanwhile, sender="shop")
    server.api("decide", id=approval, approved=True, note=note)
    server.api("wait_for_message", agent=AGENT, message_id=sent)


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        server = start_desk(Path(folder))
        try:
            refund(server, 12, "Arrived broken")
            refund(server, 17, "A loyal customer", meanwhile={"order_id": 18})
            ask_for_refund(server, AGENT, 21)
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            tab = browser.new_page(viewport={"width": 1200, "height": 800})
            tab.goto(server.sign_in_link)
            tab.goto(server.url + url("/agent", name=AGENT, before=9))
            tab.screenshot(path=ROOT / "docs/guides/console.png")
        finally:
            server.kill()


if __name__ == "__main__":
    main()
