import pytest

from perdure.chaos import assert_once


def order(number):
    return {"id": number, "lines": [("tea", {1, 2})]}


def test_dicts_and_lists_are_compared_by_content():
    assert_once([order(1)], [dict(reversed(order(1).items())), order(2)])
    with pytest.raises(AssertionError, match=r"1 lost: {'id': 1.*1 duplicated: {'id': 2") as raised:
        assert_once([order(1), order(2)], [order(2), order(2)])
    assert (raised.value.lost, raised.value.duplicated) == (1, 1)
    with pytest.raises(AssertionError, match="1 lost"):
        assert_once([[1]], [(1,)])
