import json
import subprocess
import sys
from collections import Counter

from tests.runtime.adapters.durable import killed
from tests.support import ROOT


def test_a_run_that_is_killed_at_every_step_repeats_only_the_one_under_way(framework, tmp_path):
    command = [sys.executable, "-m", killed.__name__, framework, tmp_path / "state.db"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=150)
    assert ended.stdout, ended.stderr
    outcome = json.loads(ended.stdout)
    clean = outcome["clean"]

    assert outcome["kills"] == len(killed.PLACES) == 23
    made = Counter(place for place in outcome["reached"] if place in killed.STEPS)
    assert made == dict.fromkeys(killed.STEPS, 2)
    assert outcome["answer"] == "".join(f"done-{n} " for n in range(10))
    assert outcome["worked"] == list(range(10))
    assert outcome["requests"] == 11
    [exchange] = outcome["exchanges"]
    assert len(exchange["messages"]) == len(clean["exchanges"][0]["messages"]) == 22
    assert outcome["events"] == clean["events"]
