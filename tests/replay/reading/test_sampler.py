"""`batches(sampler=...)`."""

import threading

import numpy as np
import pytest
from torch.utils.data import BatchSampler, SequentialSampler

from fastframes import ReplayBuffer, StepBuffer
from tests.replay.checks import assert_batch
from tests.replay.counting import add_counting


@pytest.fixture
def buffer():
    buffer = ReplayBuffer(1000, seed=0)
    add_counting(buffer, 0, 100)
    return buffer


@pytest.mark.parametrize("prefetch", [0, 2])
def test_each_item_is_read_as_get_reads_it(buffer, prefetch):
    items = [[5, 5, 7], np.array([[1, 90], [2, 91]]), range(3), []]
    for source in buffer, buffer.subset(range(1, 95)):
        options = {"n_step": 2, "offsets": {"obs": [-1, 0]}}
        given = items if source is buffer else items[:2]
        for ids, batch in zip(
            given, source.batches(sampler=given, prefetch=prefetch, **options), strict=True
        ):
            assert_batch(batch, source.get(ids, **options))


def test_pytorchs_batch_sampler(buffer):
    sampler = BatchSampler(SequentialSampler(buffer.ids), 32, drop_last=False)
    assert [batch.ids.tolist() for batch in buffer.batches(sampler=sampler)] == list(sampler)


def test_it_is_read_in_the_callers_thread_and_may_reuse_its_array(buffer):
    threads = []

    def counting():
        ids = np.zeros(1, int)
        for ids[0] in range(6):
            threads.append(threading.get_ident())
            yield ids

    batches = buffer.batches(sampler=counting())
    assert not threads
    assert [batch.action[0] for batch in batches] == list(range(6))
    assert set(threads) == {threading.get_ident()}


def test_an_error_comes_at_its_turn_and_the_rest_after_it(buffer):
    def failing():
        yield from ([0], [500], [100], 7, [2])
        raise OSError("the queue broke")

    batches = buffer.batches(sampler=failing(), prefetch=4)
    assert next(batches).ids == [0]
    with pytest.raises(KeyError, match="id 500"):
        next(batches)
    add_counting(buffer, 100, 1)
    assert next(batches).ids == [100]
    with pytest.raises(TypeError, match="an array of ids for each batch"):
        next(batches)
    assert next(batches).ids == [2]
    with pytest.raises(OSError, match="the queue broke"):
        next(batches)
    assert list(batches) == []


def test_with_a_length_it_gives_starts(buffer):
    batches = buffer.batches(sampler=[[0, 47], [48]], length=3)
    assert next(batches).ids.tolist() == [[0, 1, 2], [47, 48, 49]]
    with pytest.raises(ValueError, match="the episode has fewer steps from the start in row 0"):
        next(batches)
    (padded,) = buffer.batches(sampler=[[48]], length=3, boundary="pad")
    assert padded.ids.tolist() == [[48, 49, -1]]
    steps = StepBuffer(10)
    steps.add_batch({"is_first": np.arange(5) == 0}, streams=0)
    assert next(steps.batches(length=2, sampler=[[3]]))["ids"].tolist() == [[3, 4]]


@pytest.mark.parametrize(
    "options", [{"batch_size": 4}, {"epochs": 1}, {"among": [0]}, {"world_size": 2}]
)
def test_what_a_sampler_decides_is_refused(buffer, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is given, but sampler decides"):
        buffer.batches(sampler=[[0]], **options)
