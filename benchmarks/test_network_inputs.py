"""How soon a batch has the form that a network takes, on simulators and cameras."""

from functools import partial

import pytest

from fastframes._frames._core import simd_level

from .machine import CPUS
from .network_inputs import Mixed, PaddedArrays, Transforming
from .test_scenes import SCENES, count, name, source  # noqa: F401 (fixtures)
from .timing import OURS, race
from .workers import each, started

pytestmark = pytest.mark.raced

_SIZE = 256
_WAYS = "cast, then scale", "multiply", "PyTorch"
_FLOOR = "only writing the output"


@pytest.fixture(scope="module")
def timer(name, source, count):  # noqa: F811
    """`timer(worker, operation, *arguments)` times one round."""
    ours = partial(Transforming, joined=SCENES[name].joined)
    makers = {
        OURS: ours,
        "threads": partial(ours, threads=len(CPUS)),
        "mix": partial(Mixed, joined=SCENES[name].joined),
        "arrays": PaddedArrays,
        **({"avx2": ours} if simd_level() == "avx512" else {}),
    }
    with started(makers, source, count, environs={"avx2": {"FASTFRAMES_SIMD": "avx2"}}) as workers:
        each(workers, "fill")
        each(workers, "check")
        yield lambda worker, *operation: partial(workers[worker], "round", *operation)


@pytest.fixture
def add_scene(add_row, name):  # noqa: F811
    return partial(add_row, case=name, cases=len(SCENES))


def test_floats(benchmark, timer, add_scene):
    peers = {f"plain arrays: {way}": timer("arrays", "shifting", _SIZE, way) for way in _WAYS}
    variants = [OURS, "threads", *["avx2"] * (simd_level() == "avx512")]
    own = {variant: timer(variant, "transforming", _SIZE, "floats") for variant in variants}
    floor = {_FLOOR: timer("arrays", "writing", _SIZE)}
    ours, others = race(benchmark, own | peers | floor)
    best = {"plain arrays": min(others[peer] for peer in peers)}
    ways = {peer: others[peer] for peer in peers}
    target = {"ratio": 1.5, "never_worse": True, "least": 1}
    add_scene("To the network: float32", "us", ours, best, asides=ways, **target)
    add_scene("To the network: float32, floor", "us", ours, {_FLOOR: others[_FLOOR]})
    add_scene("To the network: float32, default threads", "us", others["threads"], best)
    if "avx2" in others:
        add_scene("To the network: float32, avx2 kernels", "us", others["avx2"], best, **target)


def test_stored_type(benchmark, timer, add_scene):
    plain, arrays = "sample(256)", "plain arrays"
    entries = {
        OURS: timer(OURS, "transforming", _SIZE, "shift"),
        "crop": timer(OURS, "transforming", _SIZE, "crop"),
        "threads": timer("threads", "transforming", _SIZE, "shift"),
        plain: timer(OURS, "sampling", _SIZE),
        arrays: timer("arrays", "shifting", _SIZE, "copy"),
    }
    ours, others = race(benchmark, entries, rounds=15)
    for form, time in {"shift": ours, "crop": others["crop"]}.items():
        add_scene(f"To the network: bytes, {form}", "us", time, {plain: others[plain]}, within=1.2)
    for label, time in {"one thread": ours, "default threads": others["threads"]}.items():
        add_scene(f"To the network: bytes, shift, {label}", "us", time, {arrays: others[arrays]})


@pytest.mark.parametrize("size", [32, 256])
def test_mix(benchmark, timer, add_scene, size):
    entries = {OURS: timer("mix", "sampling", size), "one buffer": timer(OURS, "sampling", size)}
    add_scene(f"Mix: sample({size})", "us", *race(benchmark, entries, rounds=15), within=1.1)
