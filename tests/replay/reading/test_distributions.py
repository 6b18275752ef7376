"""The samplers draw what they should, as often as they should. Every test is seeded."""

import numpy as np
import pytest
from scipy import stats

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from tests.replay.model import Model
from tests.replay.sources import Field, Source, add_episode

DRAWS = 100_000


def assert_proportional(drawn, ids, masses):
    counts = np.bincount(np.ravel(drawn) - ids.start, minlength=len(ids))
    masses = np.asarray(masses, float)
    assert not counts[masses == 0].any()
    counts, masses = counts[masses > 0], masses[masses > 0]
    assert stats.chisquare(counts, masses / masses.sum() * counts.sum()).pvalue > 1e-4


def uneven_streams(buffer, priorities=None):
    """Streams of different speeds and episode lengths, until the buffer has wrapped round."""
    rng, model = np.random.default_rng(0), Model(buffer.capacity)
    sources = [Source(Field(size=(4, 32), k=2), stream) for stream in range(3)]
    for stream in rng.choice(3, buffer.capacity * 2 + 17, p=[0.7, 0.25, 0.05]):
        step = sources[stream].step("end" if rng.random() < 0.1 * (1 + stream) else "nothing")
        step |= {"stream": stream, "priority": priorities and rng.choice(priorities)}
        buffer.add(**step)
        model.add(**step)
    return model


@pytest.mark.parametrize("capacity", [2, 3, 100, 1000])
def test_uniform_draws(capacity):
    buffer = ReplayBuffer(capacity, n_step=3, seed=0)
    uneven_streams(buffer)
    assert_proportional(buffer.sample(DRAWS).ids, buffer.ids, np.ones(capacity))


@pytest.mark.parametrize("alpha", [0, 0.6, 1, 2])
@pytest.mark.parametrize("batch_size", [7, 1000])
def test_prioritized_draws(alpha, batch_size):
    buffer = PrioritizedReplayBuffer(300, alpha=alpha, seed=0)
    model = uneven_streams(buffer, [0.0, 0.5, 1.0, 4.0])
    priorities = np.array([model.steps[id].priority for id in model.ids])
    priorities[::7] = 3
    buffer.update_priorities(buffer.ids[::7], priorities[::7])
    drawn = [buffer.sample(batch_size).ids for _ in range(DRAWS // 2 // batch_size)]
    assert_proportional(drawn, buffer.ids, (priorities > 0) * priorities**alpha)


@pytest.mark.parametrize("boundary", ["stop", "pad", "cross"])
@pytest.mark.parametrize("length", [2, 12])
def test_the_starts_of_sequences(either_class, boundary, length):
    buffer = either_class(300, seed=0)
    model = uneven_streams(buffer, None if either_class is ReplayBuffer else [0.0, 1.0, 5.0])
    masses = [
        model.steps[i].priority ** 0.6 * model.can_start(i, length, boundary) for i in model.ids
    ]
    draws = [
        buffer.sample_sequences(500, length, boundary=boundary, next_obs=False).ids[:, 0]
        for _ in range(30)
    ]
    assert_proportional(draws, buffer.ids, masses)


def test_rare_starts_are_found_and_drawn_fairly(either_class):
    buffer, count = either_class(50_000, seed=0), 50_000
    steps = np.arange(count)
    ends = (steps % 2 == 1) & (steps != 20_001) & (steps != 40_001)
    buffer.add_batch(steps, steps, steps * 0, steps + 1, ends, streams=0)
    masses = np.isin(steps, [20_000, 20_001, 40_000, 40_001])
    assert_proportional(buffer.sample_sequences(2000, 3).ids[:, 0], buffer.ids, masses)


def test_uniform_draws_are_independent():
    buffer = ReplayBuffer(8, seed=0)
    add_episode(buffer, range(9))
    first, second = buffer.sample(DRAWS).ids.reshape(-1, 2).T
    assert_proportional(first * 8 + second, range(64), np.ones(64))


def with_priorities(priorities, **options):
    buffer = PrioritizedReplayBuffer(100, seed=0, **options)
    for priority in priorities:
        buffer.add(0, 0, 0, 0, False, priority=priority)
    return buffer


@pytest.mark.parametrize(
    ("given", "held"),
    [([None, 0.5, None], [1, 0.5, 1]), ([0.5, None], [0.5, 1]), ([4, 2, None], [4, 2, 4])],
)
def test_a_new_step_gets_the_largest_priority_seen(given, held):
    buffer = with_priorities(given, alpha=1)
    assert_proportional(buffer.sample(DRAWS).ids, buffer.ids, held)


def test_the_last_of_repeated_ids_wins():
    buffer = with_priorities([1, 1, 1], alpha=1)
    buffer.update_priorities([0, 1, 0, 1], [0, 3, 2, 0])
    assert_proportional(buffer.sample(DRAWS).ids, buffer.ids, [2, 0, 1])


def test_weights_undo_the_bias():
    buffer = with_priorities([1, 2, 9, 0.3], alpha=0.8)
    batch = buffer.sample(DRAWS, beta=1)
    totals = np.bincount(batch.ids, batch.weight)
    assert batch.weight.max() == 1
    np.testing.assert_allclose(totals / totals.mean(), 1, atol=0.05)


def test_huge_priorities_leave_no_residue():
    buffer = with_priorities([1e-20, 2e-20, 0, 1], alpha=1)
    for priority in (1e30, 0.1, 7e25, 0):
        buffer.update_priorities([2, 3], [priority, priority / 3])
    batch = buffer.sample(DRAWS)
    assert_proportional(batch.ids, buffer.ids, [1, 2, 0, 0])
    assert np.isfinite(batch.weight).all()


@pytest.mark.parametrize("alpha", [0.6, 1, 3])
def test_the_ends_of_the_floating_point_range_keep_weights_finite(alpha):
    for priorities in ([1e289 ** min(1, 1 / alpha)] * 3, [5e-324] * 3):
        batch = with_priorities(priorities, alpha=alpha).sample(3000, beta=1)
        assert_proportional(batch.ids, range(3), [1, 1, 1])
        assert (batch.weight == 1).all()


def test_a_priority_whose_sum_could_overflow_is_refused():
    with pytest.raises(ValueError, match="under 1e290 when raised to alpha"):
        with_priorities([1e200], alpha=2)


def test_nothing_is_drawn_when_every_priority_is_zero():
    buffer = with_priorities([0, 0])
    with pytest.raises(ValueError, match="priorit"):
        buffer.sample(1)
    buffer.update_priorities([1], [1e-30])
    assert set(buffer.sample(100).ids) == {1}
