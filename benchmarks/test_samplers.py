"""Priorities, interleaved environments and sequences on the ten games."""

from functools import partial

import pytest

from .ours import Interleaved, Ours
from .peers import Cpprb, TorchRL
from .timing import OURS, race
from .workers import each, started, timers

pytestmark = pytest.mark.raced


def test_interleaved_memory(source, transitions, add_game):
    with started({OURS: Interleaved, "one plain stream": Ours}, source, transitions) as workers:
        each(workers, "fill")
        memory = each(workers, "memory", 32)
        each(workers, "check")
    measure = "Atari, 16 environments, priorities, n=3: memory"
    add_game(measure, "B", memory.pop(OURS), memory, within=1.15)


def test_prioritized(benchmark, source, transitions, add_game):
    kinds = {"cpprb": Cpprb, "cpprb stack_compress": partial(Cpprb, shared=True), OURS: Ours}
    makers = {name: partial(kind, prioritized=True) for name, kind in kinds.items()}
    with started(makers, source, transitions) as workers:
        each(workers, "fill")
        each(workers, "check_priorities")
        ours, peers = race(benchmark, timers(workers, "sampling_and_updating", 256))
    add_game("Atari: prioritized sample(256) and update", "us", ours, peers, ratio=1.5)


def test_sequences(benchmark, source, transitions, add_game):
    makers = {"TorchRL SliceSampler": partial(TorchRL, sequence_length=64), OURS: Ours}
    with started(makers, source, transitions) as workers:
        each(workers, "fill")
        each(workers, "check_sequences", 16, 64)
        ours, peers = race(benchmark, timers(workers, "sampling_sequences", 16, 64))
    add_game("Atari: 16 sequences of 64", "us", ours, peers, ratio=2)
