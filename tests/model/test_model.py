"""A few seeds of what `make soak` runs."""

import pytest

from tests.model.trial import ROUNDS, run_trial

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("mode", "seed"), [*(("simulated", seed) for seed in range(6)), ("threads", 0), ("sqlite", 0)]
)
def test_the_runtime_agrees_with_the_model(mode, seed):
    counts = run_trial(seed, mode)
    assert counts["answered"] > ROUNDS
    assert counts["crashed"] or mode == "sqlite"


def test_nodes_that_come_and_go_agree_with_the_model(url):
    counts = run_trial(0, "nodes", url=url, rounds=8)
    assert counts["answered"] > 8
    assert counts["joined"] > 1
