"""Sequences with n-step returns, and with only their last `next_obs`."""

import copy
import functools

import numpy as np
import pytest

from fastframes import Batch, ReplayBuffer, StepBuffer, Transform
from tests.replay.checks import assert_batch, fields_of, refused
from tests.replay.sources import Field, fill
from tests.support import assert_same

BOUNDARIES = ["stop", "pad", "cross"]


def played(cls=ReplayBuffer):
    return copy.deepcopy(_played(cls))


@functools.cache
def _played(cls):
    buffer = cls(1000, n_step=7, seed=0)
    for stream in range(2):
        fill(buffer, 300, {"image": Field(size=(16, 16)), "state": Field(None)}, 13, stream)
    return buffer


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("n_step", [1, 3, 20])
def test_each_step_has_the_return_that_get_gives(either_class, boundary, n_step):
    buffer, options = played(either_class), {"n_step": n_step, "gamma": 0.5}
    for batch in (
        buffer.sample_sequences(20, 6, boundary=boundary, **options),
        next(buffer.batches(20, length=6, boundary=boundary, **options)),
    ):
        expected = fields_of(buffer.get(batch.ids[batch.mask], **options))
        assert_batch(batch[batch.mask], {k: v for k, v in expected.items() if v is not None})


def test_the_attribute_n_step_is_not_for_sequences():
    buffer = played()
    for batch in buffer.sample_sequences(8, 3), next(buffer.batches(8, length=3)):
        assert_same(batch.reward, buffer.get(batch.ids, n_step=1).reward)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize(("length", "n_step"), [(1, 1), (6, 1), (6, 3)])
def test_last_is_the_next_obs_of_the_last_step(boundary, length, n_step):
    options = {"boundary": boundary, "n_step": n_step, "transform": Transform(shift=2)}
    whole = played().sample_sequences(20, length, **options)
    expected = whole[np.arange(20), whole.mask.sum(1) - 1].next_obs
    options["next_obs"] = "last"
    out = played().sample_sequences(20, length, **options | {"boundary": "pad"})
    for batch in (
        played().sample_sequences(20, length, **options),
        played().sample_sequences(20, length, out=out, **options),
        next(played().batches(20, length=length, **options)),
    ):
        assert_batch(batch, fields_of(whole) | {"next_obs": expected})


def test_a_last_next_obs_that_is_missing_is_marked():
    buffer, complete = ReplayBuffer(10, seed=0), ReplayBuffer(10)
    buffer.add_episode([0, 1, 2], [0] * 3, [0] * 3, terminated=False)
    complete.add_episode([0, 1, 2], [0] * 2, [0] * 2, terminated=False)
    options = {"length": 2, "next_obs": "last", "epochs": 1}
    batch = Batch.concat(next(b.batches(20, **options)) for b in (buffer, complete))
    assert (batch.next_obs == 2).all()
    assert_same(batch.padded["next_obs"], batch.obs[:, 0] == 1)


def test_the_steps_of_such_a_batch_cannot_be_sliced():
    batch = played().sample_sequences(8, 4, next_obs="last")
    assert batch[2:].next_obs["image"].shape == (6, 4, 16, 16)
    with pytest.raises(IndexError, match="share only their first axis"):
        batch[:, 1:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"next_obs": "final"}, 'must be True, False or "last"'),
        ({"next_obs": "last", "fields": ["obs"]}, "fields leaves it out"),
        ({"n_step": 0}, "n_step must be at least 1"),
    ],
)
def test_refusals(options, message):
    buffer = played()
    with refused(buffer, ValueError, message):
        buffer.sample_sequences(2, 2, **options)


def test_a_step_buffer_reads_given_sequences():
    buffer = StepBuffer(16)
    for time in range(10):
        image = np.full((2, 16, 16), [[[time]], [[time + 100]]], np.uint8)
        buffer.add_batch({"image": image, "is_first": [time % 4 == 0] * 2})
    batch = buffer.get([[4], [15]], 3)
    assert batch["ids"].tolist() == [[[4, 6, 8]], [[15, 17, 19]]]
    assert batch["image"][..., 0, 0].tolist() == [[[2, 3, 4]], [[107, 108, 109]]]
    assert buffer.get(4, 3, keys=["is_first"])["is_first"].tolist() == [False, False, True]
    with pytest.raises(ValueError, match=r"length is 3, but the stream has fewer .* in row 1"):
        buffer.get([4, 16], 3)
    with pytest.raises(KeyError, match="id 3 is not in the buffer"):
        buffer.get([3], 2)


def test_an_episode_brings_its_own_discounts():
    buffer = ReplayBuffer(10)
    ids = buffer.add_episode(range(4), [0] * 3, [1] * 3, False, discounts=[1, 0.5, 0.25])
    batch = buffer.get(ids, n_step=3, gamma=1)
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([2.5, 1.5, 1], [0.125, 0.125, 0.25])
    with refused(buffer, ValueError, r"discounts has shape \(4,\)"):
        buffer.add_episode(range(4), [0] * 3, [1] * 3, False, discounts=[1] * 4)
