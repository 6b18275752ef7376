"""Options, shared fixtures and the closing table."""

import tempfile
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import pytest

from . import plot, recordings, report
from .feed import Source
from .results import Results
from .timing import Clock

_RESULTS = pytest.StashKey[Results]()


def pytest_addoption(parser):
    group = parser.getgroup("fastframes benchmarks")
    group.addoption("--results", type=Path, help="where to write (default: build/bench)")
    group.addoption("--fresh", action="store_true", help="drop the figures of earlier runs")
    group.addoption("--games", help="a comma-separated choice of the ten games")
    group.addoption(
        "--transitions",
        type=int,
        default=report.TRANSITIONS,
        help="the size of a fill, in whole recordings of 20,000; the large fills are ten times it",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "raced: its `benchmark` is for `timing.race`")
    count = config.getoption("transitions")
    if count < 1 or count % recordings.STEPS:
        raise pytest.UsageError(f"--transitions is {count}, not a multiple of {recordings.STEPS}")
    if unknown := set(_games(config)) - set(recordings.GAMES):
        raise pytest.UsageError(f"--games has {sorted(unknown)}: choose from {recordings.GAMES}")


def pytest_generate_tests(metafunc):
    if "game" in metafunc.fixturenames:
        metafunc.parametrize("game", _games(metafunc.config), scope="module")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("raced"):
            item.add_marker(pytest.mark.benchmark(timer=Clock.read))


def _games(config) -> list[str]:
    chosen = config.getoption("games")
    return list(dict.fromkeys(chosen.split(","))) if chosen else list(recordings.GAMES)


@pytest.fixture(scope="session")
def games(pytestconfig) -> list[str]:
    return _games(pytestconfig)


@pytest.fixture(scope="session")
def transitions(pytestconfig) -> int:
    return pytestconfig.getoption("transitions")


@pytest.fixture(scope="session")
def share():
    """`share(make, *args)` is the `Source` of the recording that `make(*args)` returns."""
    sources = {}

    def source(make, *args, **options) -> Source:
        key = (make, args, *options.items())
        if key not in sources:
            sources[key] = Source.write(make(*args, **options), Path(folder, str(len(sources))))
        return sources[key]

    with tempfile.TemporaryDirectory(prefix="fastframes-bench-") as folder:
        yield source


@pytest.fixture(scope="module")
def source(share, game) -> Source:
    return share(recordings.load, game)


@pytest.fixture(scope="session")
def medley(share, games) -> Source:
    """The games in turn. A peer that doesn't compress is filled with this once, for all games."""
    return share(recordings.medley, tuple(games), recordings.STEPS // 2)


@pytest.fixture
def add_game(add_row, game):
    """`add_row` for one game of a row that is the geometric mean of ten."""
    return partial(add_row, case=game, cases=len(recordings.GAMES))


@pytest.fixture(scope="session")
def add_row(pytestconfig):
    """`Results.add`: puts a figure in the closing table."""
    folder = pytestconfig.getoption("results") or pytestconfig.rootpath / "build" / "bench"
    run = datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC")
    fresh = pytestconfig.getoption("fresh")
    setting = report.setting(pytestconfig.getoption("transitions"))
    results = Results(folder / "results.json", run, setting, fresh=fresh)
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
    if plot.draw(results, results.path.with_suffix(".png")):
        terminalreporter.write_line(f"Memory against speed: {results.path.with_suffix('.png')}")
