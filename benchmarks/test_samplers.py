"""Priorities, interleaved environments and sequences on the ten games."""

from functools import partial

import pytest

from .ours import Interleaved, Ours
from .peers import PEERS, TorchRL
from .timing import OURS, race
from .workers import each, filled, started, timers

pytestmark = pytest.mark.raced

_CHECK_SEQUENCES = "check_sequences", 16, 64


def test_interleaved_memory(source, transitions, add_game):
    with started({OURS: Interleaved, "one plain stream": Ours}, source, transitions) as workers:
        each(workers, "fill")
        memory = each(workers, "memory", 32)
        each(workers, "check")
    measure = "Atari, 16 environments, priorities, n=3: memory"
    add_game(measure, "B", memory.pop(OURS), memory, within=1.15)


@pytest.fixture(scope="module")
def prioritized_peers(medley, transitions):
    makers = {name: partial(PEERS[name], prioritized=True) for name in ("cpprb", "cpprb next_of")}
    with filled(makers, medley, transitions, check=("check_priorities",)) as workers:
        yield workers


@pytest.fixture(scope="module")
def sequence_peers(medley, transitions):
    makers = {"TorchRL SliceSampler": partial(TorchRL, sequence_length=64)}
    with filled(makers, medley, transitions, check=_CHECK_SEQUENCES) as workers:
        yield workers


def test_prioritized(benchmark, prioritized_peers, source, transitions, add_game):
    makers = {OURS: partial(Ours, prioritized=True)}
    with filled(makers, source, transitions, check=("check_priorities",)) as workers:
        entries = timers(prioritized_peers | workers, "sampling_and_updating", 256)
        ours, peers = race(benchmark, entries)
    add_game("Atari: prioritized sample(256) and update", "us", ours, peers, ratio=1.5)


def test_sequences(benchmark, sequence_peers, source, transitions, add_game):
    with filled({OURS: Ours}, source, transitions, check=_CHECK_SEQUENCES) as workers:
        entries = timers(sequence_peers | workers, "sampling_sequences", 16, 64)
        ours, peers = race(benchmark, entries)
    add_game("Atari: 16 sequences of 64", "us", ours, peers, ratio=2)
