"""Memory, `sample` and `add` on the ten games, against every peer."""

from functools import partial

import pytest

from fastframes._frames._core import simd_level, simd_levels

from .machine import CPUS
from .ours import Ours
from .peers import PEERS
from .survey import OPERATIONS, split, survey
from .timing import OURS

pytestmark = pytest.mark.raced

_SIMD = {f"{level} kernels": level for level in simd_levels() if level != simd_level()}
_THREADS, _CHANNEL_LAST = "two threads", "channel-last"
_VARIANTS = {
    _CHANNEL_LAST: partial(Ours, channel_last=True),
    **({_THREADS: partial(Ours, threads=2)} if len(CPUS) > 1 else {}),
    **dict.fromkeys(_SIMD, Ours),
}


@pytest.fixture(scope="module")
def field(source, transitions):
    environs = {name: {"FASTFRAMES_SIMD": level} for name, level in _SIMD.items()}
    peers = dict.fromkeys(PEERS, transitions)
    with survey(source, transitions, peers, _VARIANTS, environs) as result:
        assert {name: result.workers[name]("stats")["simd"] for name in _SIMD} == _SIMD
        yield result


def test_memory(field, add_game):
    peers, variants = split(field.memory, PEERS)
    add = partial(add_game, unit="B", peers=peers, notes=field.notes)
    add("Atari: memory", ours=field.memory[OURS], asides=field.memory_asides, limit=400)
    add(f"Atari, {_CHANNEL_LAST}: memory", ours=variants[_CHANNEL_LAST])


@pytest.mark.parametrize("label", OPERATIONS)
def test_speed(benchmark, field, add_game, label):
    ours, others = field.race(benchmark, label)
    peers, variants = split(others, PEERS)
    notes = field.notes | {OURS: f"{simd_level()} kernels"}
    add_game(f"Atari: {label}", "us", ours, peers, ratio=1 if label == "add" else 1.5, notes=notes)
    for name, time in variants.items():
        if (name, label) != (_THREADS, "add"):
            add_game(f"Atari, {name}: {label}", "us", time, peers)
