"""Nonsense and lack of memory end in exceptions. Each check has a process of its own to crash."""

import contextlib
import copy
import itertools
import os
import tempfile

import numpy as np
import pytest

from fastframes import (
    Dataset,
    DatasetWriter,
    LazyFrames,
    Mix,
    PrioritizedReplayBuffer,
    ReplayBuffer,
    Transform,
)
from tests.replay.checks import assert_alike, assert_batch, everything, refused
from tests.replay.model import stacked
from tests.replay.sources import Field, Source, fill
from tests.support import MIB, in_subprocess, noise, spare_memory

REFUSALS = (TypeError, ValueError, KeyError, MemoryError, OSError)


class Broken:
    def __array__(self, *args, **kwargs):
        raise ValueError("no array")

    def __index__(self):
        raise ValueError("no index")


def nonsense():
    loop = []
    loop.append(loop)
    return [
        *(None, True, 0, -1, 2**31, 2**32, 2**62, 2**63 - 1, 2**63, -(2**63), 10**400),
        *(0.5, 1e308, 5e-324, np.nan, -np.inf, 1j, "", "a\0b", "\ud800", b"bytes", ..., object),
        *([], (), {}, set(), [None], [[1], [2, 3]], loop, {None: 1}, {"image": None}, ((),)),
        *(np.empty(0), np.empty((3, 0)), np.empty((2**40, 0)), np.zeros((1,) * 32), np.int8(-1)),
        *(np.zeros(3, "M8[s]"), np.zeros(3, "i4,i4"), np.full(3, None), np.ma.masked_all(3)),
        *(np.broadcast_to(np.int64(15), 2**50), np.full(3, 2**64 - 1, np.uint64), range(2**62)),
        *(LazyFrames([1, 2, 3]), LazyFrames.__new__(LazyFrames), Broken(), iter([1, 2, 3])),
    ]


def calls():
    source = Source({"image": Field(), "state": Field(None)})
    step, rows = source.step(), stacked(source.steps(3))
    reading = dict.fromkeys(["n_step", "gamma", "transform", "out"])
    return {
        "add": step | {"stream": 0, "extras": None, "priority": 1},
        "add_batch": rows | dict.fromkeys(["streams", "mask", "extras", "priorities"]),
        "sample": {"batch_size": 3, "beta": 0.4, "among": None} | reading,
        "get": {"ids": [15, 16, 17]} | reading,
        "sample_sequences": dict(
            batch_size=3,
            length=2,
            boundary="pad",
            next_obs=True,
            beta=0.4,
            among=None,
            out=None,
            n_step=1,
        ),
        "update": {"ids": [15, 16, 17], "reward": [1, 2, 3]}
        | dict.fromkeys(["action", "terminated", "truncated", "extras"]),
        "update_priorities": {"ids": [15, 16, 17], "priorities": [1, 2, 3]},
        "episode_ids": {"id": 15},
    }


def nonsense_in_each_argument_of_each_method():
    full = PrioritizedReplayBuffer(20, threads=1, seed=0)
    fill(full, 30, {"image": Field(), "state": Field(None)}, episode_length=7)
    starts = [PrioritizedReplayBuffer(20, threads=1, seed=0), full]
    with spare_memory(256 * MIB):
        for start, (method, arguments) in itertools.product(starts, calls().items()):
            for name, value in itertools.product(arguments, nonsense()):
                print(method, name, type(value), flush=True)
                buffer = copy.deepcopy(start)
                try:
                    getattr(buffer, method)(**arguments | {name: value})
                except REFUSALS:
                    assert_alike(buffer, copy.deepcopy(start))
                else:
                    assert len(buffer) == 0 or len(everything(buffer).ids) == len(buffer)


def nonsense_in_each_argument_of_the_constructor():
    names = "capacity stack_size stack_axis dtypes codec n_step gamma max_bytes threads seed alpha"
    rows = stacked(Source().steps(12))
    with spare_memory(256 * MIB):
        for name, value in itertools.product(names.split(), nonsense()):
            print(name, type(value), flush=True)
            try:
                buffer = PrioritizedReplayBuffer(**{"capacity": 5, name: value})
                buffer.add_batch(**rows, streams=0)
            except REFUSALS:
                continue
            batch = buffer.sample(4)
            assert_batch(batch, {"obs": rows["obs"][batch.ids]})


def nonsense_for_a_dataset_writer():
    adds = {name: calls()[name] for name in ("add", "add_batch")}
    options = "metadata", "dtypes", "codec", "threads"
    adds |= {"ingest": {"packet": b""}, "discard": {"stream": 0}}
    with tempfile.TemporaryDirectory() as folder, spare_memory(256 * MIB):
        with DatasetWriter(f"{folder}/a", threads=1) as writer:
            fill(writer, 30, {"image": Field(), "state": Field(None)}, episode_length=7)
            for method, arguments in adds.items():
                plain = {k: v for k, v in arguments.items() if not k.startswith("priorit")}
                for name, value in itertools.product(plain, nonsense()):
                    with contextlib.suppress(*REFUSALS):
                        getattr(writer, method)(**plain | {name: value})
        for name, value in itertools.product(options, nonsense()):
            with contextlib.suppress(*REFUSALS):
                DatasetWriter(f"{folder}/a", **{name: value}).close()
        assert len(everything(Dataset.open(f"{folder}/a", threads=1))) == len(writer) > 30


def nonsense_for_transforms_mixes_and_iterators():
    buffer = ReplayBuffer(20, threads=1)
    fill(buffer, 20, Field(size=(16, 16)))
    state = buffer.batches(2, epochs=1).state_dict()

    def resume(state):
        (batches := buffer.batches(2, epochs=1, prefetch=0)).load_state_dict(state)
        next(batches, None)

    calls = [
        *(
            lambda value, n=n: buffer.sample(
                2, transform=Transform(**{"dtype": "float32", n: value})
            )
            for n in ("crop", "shift", "random", "channels_first", "dtype", "mean", "std")
        ),
        *(lambda value, n=n: resume(state | {n: value}) for n in state),
        *(
            lambda value, n=n: resume(state | {"place": state["place"] | {"batch": 1, n: value}})
            for n in state["place"]
        ),
        Transform(shift=1, dtype="float16"),
        Mix,
        resume,
        lambda value: Mix([buffer, buffer], value).sample(2),
        lambda value: Mix([buffer, buffer], [1, value]).sample(2),
        lambda value: Mix([buffer]).sample(value),
        lambda value: Mix([buffer]).sample_sequences(2, value, boundary="pad"),
        lambda value: Mix([buffer]).sample(2, among=[value]),
        lambda value: next(buffer.batches(sampler=value, prefetch=0), None),
        lambda value: next(buffer.batches(sampler=[value], length=2, prefetch=0), None),
    ]
    with spare_memory(256 * MIB):
        for (number, call), value in itertools.product(enumerate(calls), nonsense()):
            print(number, type(value), flush=True)
            with contextlib.suppress(*REFUSALS):
                call(value)


def nonsense_as_a_path_or_a_seed(folder):
    os.chdir(folder)
    buffer = ReplayBuffer(5)
    rows = fill(buffer, 5)
    for call, value in itertools.product([buffer.save, ReplayBuffer.load, buffer.seed], nonsense()):
        with contextlib.suppress(*REFUSALS):
            call(value)
    assert set(os.listdir()) <= {"bytes"}
    assert_batch(everything(buffer), rows)


def arguments_that_meddle_while_being_read():
    buffer, action = ReplayBuffer(10), np.zeros(1000)
    obs = {"a": np.ones(100_000), "b": None}

    class Meddler:
        def __init__(self, meddle):
            self.meddle = meddle

        def __array__(self, dtype=None, copy=None):
            self.meddle()
            return np.zeros(2)

    good = {"a": np.ones(100_000), "b": np.zeros(2)}
    for meddle in (
        lambda: buffer.add(good, np.zeros(1000), 0, good, False),
        buffer.clear,
        buffer.stats,
        obs.clear,
        lambda: obs["a"].resize(1, refcheck=False),
        lambda: buffer.__init__(3),
    ):
        obs.update(a=np.ones(100_000), b=Meddler(meddle))
        with contextlib.suppress(*REFUSALS, RuntimeError):
            buffer.add(obs, action, 0, good, False)
        buffer.add(good, action, 0, good, False)
        assert_batch(everything(buffer), {"obs": stacked([good] * len(buffer))})


def a_buffer_that_skipped_its_constructor():
    for method, arguments in (calls() | {"stats": {}, "clear": {}, "__len__": {}}).items():
        blank = PrioritizedReplayBuffer.__new__(PrioritizedReplayBuffer)
        with contextlib.suppress(*REFUSALS, AttributeError):
            getattr(blank, method)(**arguments)
        assert len(blank) == 0


def outputs_too_large_to_allocate():
    buffer = PrioritizedReplayBuffer(20, threads=1)
    fill(buffer, 20, Field(size=(84, 84)))
    for call in (
        lambda: buffer.sample(10_000),
        lambda: buffer.get([3] * 10_000),
        lambda: buffer.sample_sequences(2, 10_000, boundary="pad"),
    ):
        with refused(buffer, MemoryError), spare_memory(16 * MIB):
            call()


def adding_until_memory_runs_out(batch_size, spare_mib):
    frames = noise(np.random.default_rng(0), (200 + batch_size, 2, 256, 256))
    buffer, zeros = PrioritizedReplayBuffer(10**6, threads=1, seed=0), np.zeros(batch_size, int)

    def add(target):
        first = target.ids.stop % 200
        obs, next_obs = (frames[start : start + batch_size] for start in (first, first + 1))
        target.add_batch(obs, zeros, zeros, next_obs, zeros, streams=0)

    add(buffer)
    with pytest.raises(MemoryError), spare_memory(spare_mib * MIB):
        for _ in range(10_000):
            add(buffer)
    assert len(buffer) % batch_size == 0
    untroubled = PrioritizedReplayBuffer(10**6, threads=1, seed=0)
    add(buffer)
    while len(untroubled) < len(buffer):
        add(untroubled)
    assert_alike(buffer, untroubled)
    assert buffer.episode_ids(0).tolist() == untroubled.episode_ids(0).tolist()


def load_fails_then_succeeds(path):
    with pytest.raises(MemoryError), spare_memory(8 * MIB):
        ReplayBuffer.load(path)
    assert len(ReplayBuffer.load(path)) == 1000


def sampling_where_no_thread_can_start():
    buffer, other = ReplayBuffer(100, threads=8), ReplayBuffer(100, threads=1)
    rows = fill(buffer, 100, Field(size=(84, 84)))
    fill(other, 100, Field(size=(84, 84)))
    out = other.sample(100)
    with spare_memory(2 * MIB):
        buffer.get(range(100), out=out)
    assert_batch(out, rows)


@pytest.mark.parametrize(
    "check",
    [
        pytest.param(nonsense_in_each_argument_of_each_method, marks=pytest.mark.long),
        nonsense_in_each_argument_of_the_constructor,
        nonsense_for_a_dataset_writer,
        nonsense_for_transforms_mixes_and_iterators,
        arguments_that_meddle_while_being_read,
        a_buffer_that_skipped_its_constructor,
        outputs_too_large_to_allocate,
        sampling_where_no_thread_can_start,
    ],
)
def test_the_interpreter_survives(check):
    in_subprocess(check)


def test_nonsense_as_a_path_or_a_seed(tmp_path):
    in_subprocess(nonsense_as_a_path_or_a_seed, str(tmp_path))


@pytest.mark.parametrize(("batch_size", "spare_mib"), [(1, 5), (10, 8), (50, 21)])
def test_an_add_that_runs_out_of_memory_adds_nothing(batch_size, spare_mib):
    in_subprocess(adding_until_memory_runs_out, batch_size, spare_mib)


def test_a_load_that_runs_out_of_memory(tmp_path):
    buffer = ReplayBuffer(1000)
    fill(buffer, 1000, Field(k=1, size=(200, 200), style="noise"))
    buffer.save(tmp_path / "buffer")
    in_subprocess(load_fails_then_succeeds, str(tmp_path / "buffer"))
