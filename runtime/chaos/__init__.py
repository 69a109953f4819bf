"""What a program needs to be tested by `perdure chaos --app`."""

from perdure.chaos.app import App
from perdure.chaos.run import Life
from perdure.chaos.violations import assert_once

__all__ = ["App", "Life", "assert_once"]
