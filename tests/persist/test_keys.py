import orjson
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from perdure.persist import keys


@seed(1)
@settings(deadline=None, database=None)
@given(st.text() | st.text('%/"\\\n2F'))
def test_any_text_is_one_segment_that_stands_in_json_as_it_is(text):
    segment = keys.escape(text)
    assert keys.unescape(segment) == text
    assert "/" not in segment
    assert orjson.dumps(segment) == f'"{segment}"'.encode()


def test_counters_sort_as_numbers():
    assert keys.counter(9) < keys.counter(10) < keys.counter(10**14)
