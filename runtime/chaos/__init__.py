"""`perdure chaos`, and what a program needs to be tested by it with `--app`.

May import all but `cli` and `testing`.
"""

from perdure.chaos.app import App
from perdure.chaos.run import Life
from perdure.chaos.violations import assert_once

__all__ = ["App", "Life", "assert_once"]
