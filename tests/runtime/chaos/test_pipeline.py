import subprocess
import sys

from tests.support import ROOT, output_until_killed


def test_the_pipeline_example_goes_on_where_it_was_killed():
    example = ROOT / "examples" / "pipeline.py"
    for lines in (1, 4, 3):
        assert "words" not in output_until_killed(example, lines=lines)
    last = subprocess.check_output([sys.executable, example], text=True, timeout=60).splitlines()
    assert "counted document 1" not in last
    assert last[-1] == "20 documents, 210 words"
