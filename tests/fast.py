"""`pytest --fast` leaves out the tests that need a child process or are marked slow."""

import sys

import pytest

# Prolog, PostgreSQL, the browser and the server are all child processes.
_STARTS = {"subprocess.Popen", "os.fork", "os.posix_spawn"}
_started = []


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help=__doc__)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out by --fast")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        sys.addaudithook(_refuse_children)
        slow = set(filter(_is_slow, items))
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]


def _is_slow(item):
    # Refused its child, Playwright leaves its loop running, and later asyncio tests then fail.
    return item.get_closest_marker("slow") or "browser" in item.fixturenames


def _refuse_children(event, _):
    if event in _STARTS:
        _started.append(event)
        pytest.skip("it needs a child process")


def pytest_runtest_logstart():
    _started.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A refusal that came inside the runtime reaches the test as some other error."""
    report = yield
    if _started and report.failed:
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, "it needs a child process")
    return report
