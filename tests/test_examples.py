"""The examples of embedding."""

import os
import runpy
import signal
import subprocess
import sys

from fastapi.testclient import TestClient

import perdure
from tests.support import ROOT

EXAMPLES = ROOT / "examples"


def test_the_blocking_shop_counts_each_order_once(capsys):
    for _ in range(2):
        runpy.run_path(EXAMPLES / "blocking.py")
        assert capsys.readouterr().out.endswith("receipt for 400 cents\n1000 cents in all\n")


def test_the_remote_worker_takes_turns_until_ctrl_c(serve):
    url = serve().url
    with subprocess.Popen([sys.executable, EXAMPLES / "remote_worker.py", url]) as worker:
        try:
            with perdure.sync.connect(url) as rt:
                rt.spawn("a", kind="shouter")
                assert rt.ask("a", "hello", timeout=60) == "HELLO"
            worker.send_signal(signal.SIGINT)
            assert worker.wait(60) == 0
        finally:
            worker.kill()


def test_the_fastapi_app_keeps_carts_through_a_restart():
    app = runpy.run_path(EXAMPLES / "fastapi_app.py")["app"]
    for items in (["tea"], ["tea", "cake"]):
        with TestClient(app) as client:
            for item in items:
                reply = client.post(f"/carts/ada?item={item}", headers={"Idempotency-Key": item})
            assert reply.json() == items


def test_the_support_desk_waits_from_one_process_to_the_next():
    def desk(*arguments):
        command = [sys.executable, EXAMPLES / "support_desk.py", *arguments]
        return subprocess.check_output(command, text=True, timeout=60).splitlines()

    waiting = "customer/ann waits for a decision on {'refund': 34}"
    assert desk("refund", "ann", "17") == ["customer/ann: order 17 is being reviewed", waiting]
    assert desk("refund", "ann", "2")[1:] == ["customer/ann: order 2 is refunded", waiting]
    assert desk("approve") == ["paying 34 for order 17", "customer/ann: order 17 is refunded"]


def test_the_readme_leads_with_an_agent_that_survives_its_kill():
    example, readme = EXAMPLES / "durable_agent.py", (ROOT / "README.md").read_text()
    assert example.read_text().endswith(readme.split("```python\n")[1].partition("```")[0])
    offline = os.environ | {"PYDANTIC_AI_NO_VERSION_CHECK": "1"}
    killed, resumed = (
        subprocess.run([sys.executable, example], capture_output=True, text=True, env=offline)
        for _ in range(2)
    )
    assert (killed.returncode, resumed.returncode) == (-signal.SIGKILL, 0)
    assert (
        f"\n{killed.stdout}Killed\n$ python examples/{example.name}\n{resumed.stdout}```" in readme
    )
    assert (killed.stdout + resumed.stdout).count("charging") == 1
