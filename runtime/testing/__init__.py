"""Tests for your own agents: on a mock clock, on a disk that fails, and through every crash.

The pytest fixtures are the plugin `perdure.testing.fixtures`. Nothing here needs pytest. May import
all but `cli`.
"""

from perdure.testing.crashing import crash_everywhere
from perdure.testing.disk import SimulatedDisk
from perdure.testing.replaying import replay

__all__ = ["SimulatedDisk", "crash_everywhere", "replay"]
