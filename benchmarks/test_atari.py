"""Memory, `sample` and `add` on the ten games, against every peer and against the floors."""

from functools import partial

import pytest

from fastframes._frames._core import simd_level, simd_levels

from . import recordings
from .floors import FLOORS
from .machine import CPUS
from .ours import Ours
from .peers import COMPRESSING, PEERS
from .survey import OPERATIONS, split, surveys
from .timing import OURS, race
from .workers import filled, timers

pytestmark = pytest.mark.raced

_SIMD = {f"{level} kernels": level for level in simd_levels() if level != simd_level()}
_KERNELS = f"{simd_level()} kernels"
_THREADS, _CHANNEL_LAST = "two threads", "channel-last"
_VARIANTS = {
    _CHANNEL_LAST: partial(Ours, channel_last=True),
    **({_THREADS: partial(Ours, threads=2)} if len(CPUS) > 1 else {}),
    **dict.fromkeys(_SIMD, Ours),
}
_TARGETS = {(_THREADS, "sample(256)"): 4, ("portable kernels", "sample(256)"): 1}
# Variants that are set against our own default: its name, and how much slower they may be.
_AGAINST_OURS = {_CHANNEL_LAST: ("channel-first", 1.5)}
if simd_level() == "avx512":
    _AGAINST_OURS["avx2 kernels"] = _KERNELS, 1.3


@pytest.fixture(scope="module")
def against_dense(request, share, medley, transitions):
    """Ours on each game to be tested, already timed against the peers that don't compress."""
    items = (item for item in request.session.items if item.path == request.path)
    games = dict.fromkeys(item.callspec.params["game"] for item in items)
    sources = {game: share(recordings.load, game) for game in games}
    dense = {name: transitions for name in PEERS if name not in COMPRESSING}
    with surveys(sources, transitions, dense, medley) as results:
        yield results


@pytest.fixture(scope="module")
def field(against_dense, game, source, transitions):
    environs = {name: {"FASTFRAMES_SIMD": level} for name, level in _SIMD.items()}
    survey = against_dense[game]
    with survey.widened(source, transitions, COMPRESSING, _VARIANTS, environs):
        assert {name: survey.workers[name]("stats")["simd"] for name in _SIMD} == _SIMD
        yield survey


@pytest.fixture(scope="module")
def floors(medley, transitions):
    makers = {name: make for ways in FLOORS.values() for name, make in ways.items()}
    with filled(makers, medley, transitions) as workers:
        yield workers


def test_memory(field, add_game):
    peers, variants = split(field.memory, PEERS)
    add = partial(add_game, unit="B", peers=peers, notes=field.notes)
    add("Atari: memory", ours=field.memory[OURS], asides=field.memory_asides, limit=300)
    add(f"Atari, {_CHANNEL_LAST}: memory", ours=variants[_CHANNEL_LAST])


@pytest.mark.parametrize("label", OPERATIONS)
def test_speed(benchmark, field, add_game, label):
    ours, others = field.race(benchmark, label)
    peers, variants = split(others, PEERS)
    add = partial(add_game, f"Atari: {label}", "us", ours, peers)
    notes = field.notes | {OURS: _KERNELS}
    if label == "add":
        add(ratio=2, notes=notes)
        add_game("Atari: add, against SB3's defaults", "us", ours, {"SB3": peers["SB3"]}, ratio=2)
        variants.pop(_THREADS, None)
    else:
        add(ratio=2.5, never_worse=True, notes=notes)
    for name, time in variants.items():
        add = partial(add_game, f"Atari, {name}: {label}", "us", time)
        if name in _AGAINST_OURS:
            default, within = _AGAINST_OURS[name]
            add({default: ours}, within=within, asides=peers)
        else:
            add(peers, ratio=_TARGETS.get((name, label)))


@pytest.mark.parametrize("size", [32, 256])
def test_floors(benchmark, against_dense, floors, game, add_game, size):
    workers = {OURS: against_dense[game].workers[OURS], **floors}
    ours, others = race(benchmark, timers(workers, "sampling", size))
    for floor, ways in FLOORS.items():
        add_game(f"Floor, {floor}: sample({size})", "us", ours, split(others, ways)[0])
