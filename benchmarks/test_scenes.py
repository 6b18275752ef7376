"""Frames beyond Atari: simulators, depth, other games, and cameras with and without noise."""

from functools import partial
from typing import NamedTuple

import pytest

from fastframes._frames._core import simd_level

from . import recordings
from .floors import Plain
from .ours import Ours
from .peers import COMPRESSING, PEERS
from .per_frame import PER_FRAME
from .survey import ALL_PEERS, split, survey
from .timing import OURS, race
from .workers import filled, timers

pytestmark = pytest.mark.raced


class Scene(NamedTuple):
    recording: tuple  # a function and its arguments
    smaller: float | None = None  # the target for raw over stored
    joined: bool = False  # whether a stack is given as one array of channels, as DrQ-v2 does
    is_3d: bool = True  # or a camera's: the target for `add` is for those
    floor: float | None = None  # its own target for `sample(256)`, as a share of the floor's speed


_NOISE = 2
SCENES = {
    "walker": Scene((recordings.load, "walker"), 2.7, joined=True),
    "cheetah": Scene((recordings.load, "cheetah"), 5, joined=True),
    "cartpole": Scene((recordings.load, "cartpole"), joined=True),
    "walker-depth": Scene((recordings.load, "walker-depth"), 3.1, joined=True),
    "ViZDoom": Scene((recordings.load, "ViZDoom"), 2.1),
    "Crafter": Scene((recordings.load, "Crafter"), is_3d=False, floor=0.8),
    "CarRacing": Scene((recordings.load, "CarRacing"), is_3d=False),
    **{name: Scene((recordings.clip, name), 2.7) for name in recordings.CLIPS},
    **{f"{name}-noisy": Scene((recordings.clip, name, _NOISE)) for name in recordings.CLIPS},
}
_COMPRESSED = (*COMPRESSING, *PER_FRAME)
_FLOOR, _AVX2 = "numpy.take", "avx2 kernels"


@pytest.fixture(scope="module", params=SCENES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def source(share, name):
    return share(*SCENES[name].recording)


@pytest.fixture(scope="module")
def count(source, transitions):
    """As many raw bytes as a fill of grey Atari has, which is far more than any cache holds."""
    return transitions * 84 * 84 // source.open().frames[0].nbytes


@pytest.fixture(scope="module")
def field(name, source, count):
    ours = partial(Ours, joined=SCENES[name].joined)
    variants = {_AVX2: ours} if simd_level() == "avx512" else {}
    environs = {_AVX2: {"FASTFRAMES_SIMD": "avx2"}}
    with (
        survey(source, count, dict.fromkeys(ALL_PEERS, count), ours) as result,
        result.widened(source, count, (), variants, environs),
    ):
        yield result


@pytest.fixture
def add_scene(add_row, name, field):
    return partial(add_row, case=name, cases=len(SCENES), notes=field.notes)


def test_memory(name, source, field, add_row, add_scene):
    peers, _ = split(field.memory, ALL_PEERS)
    add_scene("Scenes: memory", "B", field.memory[OURS], peers, asides=field.memory_asides)
    recording = source.open()
    raw = recording.frames.nbytes / len(recording)
    add_row(
        f"{name}: raw over stored",
        "x",
        raw / field.unsampled,
        {peer: raw / memory for peer, memory in peers.items()},
        limit=SCENES[name].smaller,
        higher_is_better=True,
    )


def test_against_the_floor(benchmark, name, source, count, field, add_row, add_scene):
    with filled({_FLOOR: partial(Plain, way="take")}, source, count) as floor:
        ours, others = race(benchmark, timers(field.workers | floor, "sampling", 256), rounds=21)
    target = {"ratio": 1, "never_worse": True, "least": 0.7}
    add_scene("Scenes: sample(256), dense floor", "us", ours, {_FLOOR: others[_FLOOR]}, **target)
    if share := SCENES[name].floor:
        measure = f"{name}: sample(256), dense floor"
        add_row(measure, "us", ours, {_FLOOR: others[_FLOOR]}, ratio=share)
    if _AVX2 in others:
        target = {"within": 1.5, "never_worse": True, "least": 1 / 1.5}
        widest = {"avx512 kernels": ours}
        add_scene(f"Scenes, {_AVX2}: sample(256)", "us", others[_AVX2], widest, **target)


@pytest.mark.parametrize("label", ["sample(32)", "sample(256)"])
def test_sample(benchmark, field, add_scene, label):
    ours, others = field.race(benchmark, label)
    compressed, _ = split(others, _COMPRESSED)
    dense, _ = split(others, PEERS.keys() - _COMPRESSED)
    target = {"ratio": 5, "never_worse": True, "least": 5} if label == "sample(256)" else {}
    add_scene(f"Scenes: {label}, compressed peers", "us", ours, compressed, **target)
    add_scene(f"Scenes: {label}, dense peers", "us", ours, dense)


def test_add(benchmark, name, field, add_scene):
    ours, others = field.race(benchmark, "add")
    add_scene("Scenes: add", "us", ours, split(others, ALL_PEERS)[0])
    if SCENES[name].is_3d:
        target = {"within": 1.5, "never_worse": True, "least": 1 / 1.5}
        cases = sum(scene.is_3d for scene in SCENES.values())
        sb3 = {"SB3": others["SB3"]}
        add_scene("3D and cameras: add, against SB3's", "us", ours, sb3, cases=cases, **target)
