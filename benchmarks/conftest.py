"""Options, shared fixtures and the closing table."""

from datetime import datetime, timezone
from pathlib import Path

import pytest

from . import report
from .results import Results

_RESULTS = pytest.StashKey[Results]()


def pytest_addoption(parser):
    group = parser.getgroup("fastframes benchmarks")
    group.addoption("--results", type=Path, help="where to write (default: build/bench)")
    group.addoption("--fresh", action="store_true", help="drop the figures of earlier runs")


@pytest.fixture(scope="session")
def add_row(pytestconfig):
    """`Results.add`: puts a figure in the closing table."""
    folder = pytestconfig.getoption("results") or pytestconfig.rootpath / "build" / "bench"
    run = datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC")
    fresh = pytestconfig.getoption("fresh")
    results = Results(folder / "results.json", run, report.setting(), fresh=fresh)
    pytestconfig.stash[_RESULTS] = results
    return results.add


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    results = config.stash.get(_RESULTS, None)
    if results is None or not results.added:
        return
    results.path.with_suffix(".md").write_text(report.document(results))
    terminalreporter.section("fastframes against its peers")
    terminalreporter.write_line(report.table(results))
    terminalreporter.write_line(f"\nDetail by peer and game: {results.path.with_suffix('.md')}")
