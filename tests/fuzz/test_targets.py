"""The fuzzers' targets on their first inputs, and on each kind of input that has broken one."""

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_seeds_whole_and_cut_short(name):
    target, seeds = TARGETS[name]
    assert seeds
    for seed in seeds:
        for end in (len(seed), len(seed) // 2, 0):
            target(seed[:end])
