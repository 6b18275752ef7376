"""`state_dict` and `load_state_dict` of an iterator."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from fastframes import Dataset, Mix, PrioritizedReplayBuffer, ReplayBuffer, StepBuffer, Transform
from tests.replay.checks import assert_batch, through_file
from tests.replay.counting import add_counting, observations
from tests.support import assert_same

SHIFT = Transform(shift=3)
KINDS = {
    "samples": {"batch_size": 8},
    "seeded samples of a rank": {"batch_size": 8, "seed": 1, "rank": 1, "world_size": 2},
    "epochs": {"batch_size": 25, "epochs": 3},
    "epochs of a rank": {"batch_size": 11, "epochs": 3, "seed": 1, "rank": 2, "world_size": 3},
    "epochs of sequences": {"batch_size": 8, "epochs": 3, "length": 5, "among": range(30, 60)},
    "a list": {"sampler": [[i, 99 - i] for i in range(12)]},
    "an array": {"sampler": np.arange(36).reshape(12, 3)},
}


def counting(count=100, first=0, cls=ReplayBuffer, capacity=1000, seed=0):
    buffer = cls(capacity, seed=seed)
    add_counting(buffer, first, count)
    return buffer


def as_saved(state):
    return json.loads(json.dumps(state))


def assert_goes_on(batches, resumed, count=12):
    resumed.load_state_dict(as_saved(batches.state_dict()))
    ours, theirs = (list(itertools.islice(each, count)) for each in (batches, resumed))
    for batch, other in zip(ours, theirs, strict=True):
        assert_batch(batch, other)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("prefetch", [0, 3])
def test_it_goes_on_with_the_very_next_batch(either_class, kind, prefetch):
    options = KINDS[kind] | {"transform": SHIFT}
    for given in 0, 1, 3, 4, 5, 12:
        batches = counting(cls=either_class).batches(prefetch=prefetch, **options)
        for _ in range(given):
            next(batches)
        assert_goes_on(batches, counting(cls=either_class, seed=5).batches(**options))


def test_after_the_last_batch():
    batches, resumed = (counting().batches(64, epochs=1) for _ in range(2))
    assert len(list(batches)) == 2
    resumed.load_state_dict(batches.state_dict())
    assert list(resumed) == []
    with pytest.raises(RuntimeError, match="used up"):
        resumed.load_state_dict(batches.state_dict())


def test_an_iterator_can_go_back():
    batches = counting().batches(8, epochs=1)
    next(batches)
    state, expected = batches.state_dict(), next(batches)
    next(batches)
    batches.load_state_dict(state)
    assert_batch(next(batches), expected)


def test_files_subsets_mixes_and_step_buffers(tmp_path):
    counting().save(tmp_path / "file")

    def steps():
        buffer = StepBuffer(100)
        buffer.add_batch(
            {"image": observations(range(50)), "is_first": np.arange(50) == 0}, streams=0
        )
        return buffer.batches(4, 3, epochs=1, transform=SHIFT)

    for make in (
        lambda: Dataset.open(tmp_path / "file").split(0.5)[0].batches(8, epochs=2),
        lambda: Mix([counting(), Dataset.open(tmp_path / "file")], [1, 2]).batches(
            8, transform=SHIFT
        ),
    ):
        next(batches := make())
        assert_goes_on(batches, make())
    batches, resumed = steps(), steps()
    next(batches)
    resumed.load_state_dict(as_saved(batches.state_dict()))
    assert_same(next(resumed), next(batches))


@pytest.mark.parametrize("length", [None, 4])
def test_a_buffer_that_grew_during_the_epoch(tmp_path, length):
    buffer, options = counting(70), {"epochs": 2, "length": length}
    next(batches := buffer.batches(16, **options))
    add_counting(buffer, 70, 20)
    assert_goes_on(batches, through_file(buffer, tmp_path / "file").batches(16, **options))


def test_an_epoch_whose_rows_have_left_has_no_state():
    buffer = counting(capacity=100)
    next(batches := buffer.batches(16, epochs=1))
    add_counting(buffer, 100, 1)
    with pytest.raises(ValueError, match="has dropped rows since this epoch began"):
        batches.state_dict()


def test_it_does_not_go_through_the_batches_before():
    class Counted(list):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return super().__getitem__(index)

    state = counting().batches(8, epochs=10**12, seed=0).state_dict()
    state["place"]["epoch"] = 10**12 - 1
    (batches := counting().batches(8, epochs=10**12, seed=0)).load_state_dict(state)
    assert len(list(batches)) == 13

    batches, sampler = counting().batches(sampler=[[0]] * 60), Counted([[0]] * 60)
    list(itertools.islice(batches, 50))
    counting().batches(sampler=sampler).load_state_dict(batches.state_dict())
    assert sampler.reads == 1


def test_a_generator_is_run_up_to_its_place_and_must_repeat_itself():
    def drawing(seed):
        rng = np.random.default_rng(seed)
        return counting().batches(sampler=(rng.integers(100, size=8) for _ in range(9)))

    next(batches := drawing(0))
    with pytest.raises(ValueError, match="the state is of another sampler"):
        drawing(1).load_state_dict(batches.state_dict())
    assert_goes_on(batches, drawing(0))


@pytest.mark.parametrize(
    "change",
    [
        *({"batch_size": 9}, {"epochs": 3}, {"seed": 2}, {"rank": 1}, {"world_size": 3}),
        *({"length": 2}, {"n_step": 2}, {"gamma": 0.5}, {"fields": ["obs"]}, {"among": range(99)}),
        *({"offsets": {"obs": [0]}}, {"transform": SHIFT}),
    ],
)
def test_a_state_of_other_arguments_is_refused_by_name(change):
    options = {"batch_size": 8, "epochs": 2, "seed": 1, "world_size": 2}
    batches, untouched = (counting().batches(**options | change) for _ in range(2))
    with pytest.raises(ValueError, match=f"an iterator with {next(iter(change))}="):
        batches.load_state_dict(counting().batches(**options).state_dict())
    assert_batch(next(batches), next(untouched))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: counting(101), "had 100 rows, and this has 101"),
        (lambda: counting(first=50), "their ids or values differ"),
        (lambda: counting(150).subset(range(50, 150)), "their ids or values differ"),
    ],
)
def test_a_state_of_other_data_is_refused(other, message):
    with pytest.raises(ValueError, match=f"over other data: .*{message}"):
        other().batches(8).load_state_dict(counting().batches(8).state_dict())


@pytest.mark.parametrize(
    "damage", [None, [], {}, {"version": 2}, {"place": {"seed": -1}}, {"place": 3}, {"data": [1]}]
)
def test_what_is_no_state_is_refused(damage):
    batches = counting().batches(8)
    with pytest.raises((TypeError, ValueError), match=r"must be what an iterator's state_dict"):
        batches.load_state_dict(batches.state_dict() | damage if damage else damage)


def test_a_state_of_version_1():
    state = json.loads((Path(__file__).parent.parent / "data" / "iterator-v1.json").read_text())
    options = {"seed": 3, "transform": SHIFT, "offsets": {"action": [0, 1]}, "among": range(90)}
    batches, resumed = (
        counting(cls=PrioritizedReplayBuffer).batches(8, **options) for _ in range(2)
    )
    resumed.load_state_dict(state)
    next(batches)
    assert_batch(next(resumed), next(batches))
