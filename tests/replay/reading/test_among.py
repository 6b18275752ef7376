"""Drawing from some of the ids, and resetting priorities."""

import numpy as np
import pytest
import torch
from scipy import stats

from fastframes import PrioritizedReplayBuffer, ReplayBuffer, StepBuffer
from tests.replay.checks import assert_batch, refused, through_pickle


def counting(cls=ReplayBuffer, episodes=4, steps=10, capacity=100_000, final=True, **options):
    """Each observation and action is its step's id."""
    buffer = cls(capacity, seed=0, **options)
    for first in range(0, episodes * steps, steps):
        ids = np.arange(first, first + steps + 1)
        buffer.add_episode(ids if final else ids[:-1], ids[:-1], np.ones(steps), False)
    return buffer


def assert_drawn_as(ids, among, weights=None):
    weights = np.ones(len(among)) if weights is None else np.asarray(weights, float)
    counts = np.bincount(ids, minlength=max(among) + 1)[among]
    assert counts.sum() == len(ids)
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] / weights.sum() * len(ids)
    assert stats.chisquare(counts[weights > 0], expected).pvalue > 0.001


@pytest.mark.parametrize(
    "among",
    [
        [3, 17, 38],
        np.array([38, 3, 3, 17, 3], np.uint8),
        [np.array([3]), np.array([17, 38])],
        np.isin(np.arange(40), [3, 17, 38]),
        torch.isin(torch.arange(40), torch.tensor([3, 17, 38])),
    ],
)
def test_only_those_are_drawn_and_all_of_the_episode_is_read(either_class, among):
    buffer, options = counting(either_class), {"n_step": 3, "offsets": {"action": [-1, 2]}}
    for batch in (
        buffer.sample(600, among=among, **options),
        next(buffer.batches(600, among=among, **options)),
    ):
        assert_drawn_as(batch.ids, [3, 17, 38])
        assert_batch(batch, buffer.get(batch.ids, **options))
    assert buffer.subset(among).ids.tolist() == [3, 17, 38]


@pytest.mark.parametrize("batch_size", [4, 20_000])
@pytest.mark.parametrize("step", [2, 100])
def test_priorities_count_among_them(batch_size, step):
    buffer = counting(PrioritizedReplayBuffer, episodes=2, steps=1000, alpha=1)
    buffer.update_priorities(buffer.ids, np.arange(2000) // 100 % 4)
    among = np.arange(0, 2000, step)
    batches = buffer.batches(batch_size, among=among, beta=1, prefetch=0)
    drawn = [next(batches) for _ in range(20_000 // batch_size)]
    assert_drawn_as(np.concatenate([batch.ids for batch in drawn]), among, among // 100 % 4)
    priorities = buffer.priorities(drawn[0].ids)
    np.testing.assert_allclose(drawn[0].weight, priorities.min() / priorities, rtol=1e-6)


@pytest.mark.parametrize(
    ("boundary", "starts"), [("stop", [2, 6]), ("cross", [2, 6, 7]), ("pad", [2, 6, 7, 38])]
)
def test_sequences_start_at_those_that_can(either_class, boundary, starts):
    buffer, options = counting(either_class), {"among": [2, 6, 7, 38], "boundary": boundary}
    assert_drawn_as(buffer.sample_sequences(400, 4, **options).ids[:, 0], starts)
    (epoch,) = buffer.batches(9, length=4, epochs=1, **options)
    assert sorted(epoch.ids[:, 0]) == starts


def test_open_ends_are_not_drawn_with_next_obs(either_class):
    buffer = counting(either_class, final=False)
    assert_drawn_as(buffer.sample(200, among=[7, 8, 9]).ids, [7, 8])
    assert_drawn_as(buffer.sample(200, among=[7, 8, 9], fields=["obs"]).ids, [7, 8, 9])


def test_ids_that_have_left_are_passed_over():
    buffer = counting(capacity=40)
    batches = buffer.batches(100, among=[5, 15, 25], prefetch=0)
    buffer.add_episode(range(11), range(10), np.ones(10), True)
    assert_drawn_as(next(batches).ids, [15, 25])
    assert buffer.sample(1, among=np.arange(40) == 0).ids == [10]


def test_a_subset_goes_by_its_own_ids():
    subset = counting().subset(range(10, 30))
    assert_drawn_as(subset.sample(100, among=[12, 29]).ids, [12, 29])
    assert subset.sample(1, among=subset.ids == 14).action == [14]
    assert subset.subset(subset.ids > 27).ids.tolist() == [28, 29]
    with pytest.raises(KeyError, match="id 9 is not in this subset"):
        subset.sample(1, among=[9, 10])


def test_a_step_buffer_draws_among_starts():
    buffer = StepBuffer(100, seed=0)
    buffer.add_batch({"time": np.arange(30), "is_first": np.arange(30) % 10 == 0}, streams=0)
    assert buffer.ids == range(30)
    for batch in (
        buffer.sample(90, 5, among=[8, 20, 28]),
        next(buffer.batches(90, 5, among=[8, 20])),
    ):
        assert_drawn_as(batch["time"][:, 0], [8, 20])


@pytest.mark.parametrize(
    ("among", "error", "message"),
    [
        ([], ValueError, "among has no id"),
        (np.zeros(40, bool), ValueError, "among has no id"),
        (np.ones(41, bool), ValueError, r"mask of shape \(41,\), but .* each of the 30 ids"),
        ([12, 40], KeyError, "id 40, which this buffer has never held"),
        ([-1], KeyError, "id -1"),
        (np.arange(30) % 2, ValueError, "may be a mask: pass it as booleans"),
        ([0.5], TypeError, "must be integers"),
        ([1, 2], ValueError, "each id in among has left the buffer"),
        ([20], ValueError, "has priority zero"),
    ],
)
def test_what_cannot_be_drawn_from(among, error, message):
    buffer = counting(PrioritizedReplayBuffer, capacity=30)
    buffer.update_priorities([20], 0)
    if getattr(among, "shape", None) == (40,):
        among = among[:30]
    with refused(buffer, error, message):
        buffer.sample(4, among=among)


def test_resetting_priorities_makes_every_draw_uniform():
    buffer = counting(PrioritizedReplayBuffer, capacity=30)
    buffer.update_priorities(buffer.ids, np.arange(30) % 3 * 50)
    buffer.sample_sequences(1, 9)
    buffer.reset_priorities()
    buffer.add(0, 0, 0, 0, True)
    for each in buffer, through_pickle(buffer):
        assert (each.priorities(each.ids) == 1).all()
        assert_drawn_as(each.sample(3000).ids, list(each.ids))
        assert_drawn_as(each.sample_sequences(500, 9).ids[:, 0], [11, 20, 21, 30, 31])
    PrioritizedReplayBuffer(1).reset_priorities()
