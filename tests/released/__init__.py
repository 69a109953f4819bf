"""The two promises that a release makes to every later one.

1. A program written against it keeps working: `test_programs.py`.
2. What was stored with it opens, whole: `test_stores.py` and `test_adapters.py`.

Each folder here is named for the commit of a release, and holds what `capture.py` made with it.
Never rewrite one. Only `names.py` imports anything internal, so these tests hold however the
modules are arranged.
"""

from pathlib import Path

HERE = Path(__file__).parent
RELEASES = sorted(listing.parent for listing in HERE.glob("*/surface.txt"))
# The schema that each release's `postgres.sql` was dumped from.
SCHEMA = "sample_schema"
