"""Giving stored steps other options: the keywords of `load`, `extend` and `priorities`."""

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from tests.replay.checks import (
    assert_alike,
    assert_batch,
    everything,
    fields_of,
    refused,
    through_file,
)
from tests.replay.counting import add_counting, assert_intact
from tests.support import assert_same


def two_streams(cls):
    buffer = cls(4, n_step=2, gamma=0.5)
    for step in range(2):
        buffer.add_batch([10 + step, 20 + step], None, [1, 1], [11 + step, 21 + step], False)
    return buffer


@pytest.mark.parametrize("way", ["load", "extend"])
def test_streams_go_on_in_a_larger_buffer(either_class, way, tmp_path):
    if way == "load":
        two_streams(either_class).save(tmp_path / "saved")
        buffer = ReplayBuffer.load(tmp_path / "saved", capacity=8)
    else:
        buffer = either_class(8, n_step=2, gamma=0.5)
        assert buffer.extend(two_streams(either_class)).tolist() == [0, 1, 2, 3]
    buffer.add_batch([12, 22], None, [1, 1], [13, 23], False)
    assert buffer.get(buffer.ids).reward.tolist() == [1.5, 1.5, 1.5, 1.5, 1, 1]


def interleaved(cls, capacity=200, first=0, **options):
    buffer = cls(capacity, **options)
    for step in range(first, first + 90, 3):
        for stream in range(3):
            add_counting(buffer, 1000 * stream + step, 3, stream)
    if cls is PrioritizedReplayBuffer:
        buffer.update_priorities(buffer.ids, np.arange(len(buffer)) % 9 / 4)
    return buffer


def test_a_smaller_capacity_keeps_the_newest(either_class, tmp_path):
    saved = interleaved(either_class)
    saved.save(tmp_path / "saved")
    buffer = ReplayBuffer.load(
        tmp_path / "saved", capacity=7, n_step=2, gamma=0.5, threads=1, seed=1
    )
    assert (buffer.ids, buffer.capacity) == (saved.ids[-7:], 7)
    assert_batch(buffer.get(buffer.ids), saved.get(buffer.ids, n_step=2, gamma=0.5))
    drawn = buffer.sample(200).ids
    assert set(drawn) <= set(buffer.ids)
    buffer.seed(1)
    assert_same(buffer.sample(200).ids, drawn)
    assert_alike(buffer, through_file(buffer, tmp_path / "again"))
    with pytest.raises(ValueError, match=r"^gamma must be from 0 to 1"):
        ReplayBuffer.load(tmp_path / "saved", gamma=3)


@pytest.mark.parametrize("codec", ["delta", "none"])
def test_both_sides_keep_their_episodes_and_priorities(either_class, codec, tmp_path):
    """Both have streams 0 to 2 in mid-episode, and have dropped their oldest steps."""
    buffer, other = (
        interleaved(either_class, 999),
        interleaved(either_class, first=510, codec=codec),
    )
    episodes = buffer.stats()["episodes"] + other.stats()["episodes"]
    ids = buffer.extend(other)
    assert_same(ids, np.arange(270, 470))
    for each in buffer, through_file(buffer, tmp_path / "saved"):
        assert_batch(
            each.get(ids, n_step=5), fields_of(other.get(other.ids, n_step=5)) | {"ids": ids}
        )
        add_counting(each, 90, 1, stream=0)  # The buffer's own episode goes on.
        assert (len(each.episode_ids(470)), each.stats()["episodes"]) == (41, episodes)
        if either_class is PrioritizedReplayBuffer:
            assert_same(each.priorities(ids), other.priorities(other.ids))
    other.clear()
    assert_intact(everything(buffer))


def test_the_second_half_of_a_recording_joins_the_first():
    first, second = ReplayBuffer(99), ReplayBuffer(99)
    add_counting(first, 0, 20)
    add_counting(second, 20, 20)
    first.extend(second)
    assert first.episode_ids(0).tolist() == list(range(40))


def test_a_buffer_extends_itself_and_wraps(either_class):
    buffer = interleaved(either_class, 300)
    for _ in range(3):
        buffer.extend(buffer)
        assert len(buffer) == 300
        assert_intact(everything(buffer))


def test_priorities_between_kinds_of_buffer():
    steep, flat = PrioritizedReplayBuffer(9, alpha=1), PrioritizedReplayBuffer(9, alpha=0.3)
    steep.add_batch([1, 5], None, [0, 0], [2, 6], True, priorities=[0.1, 7])
    uniform = ReplayBuffer(9)
    uniform.extend(steep)
    flat.extend(steep)
    flat.extend(uniform)
    assert flat.priorities([[0, 1], [2, 3]]).tolist() == [[0.1, 7], [7, 7]]
    with pytest.raises(KeyError, match="id 4 is not in the buffer"):
        flat.priorities([4])


@pytest.mark.parametrize("alpha", [0.05, 0.6, 1, 2])
def test_priorities_come_back(alpha):
    buffer, rng = PrioritizedReplayBuffer(1000, alpha=alpha), np.random.default_rng(0)
    buffer.add_batch(np.zeros(1000), None, np.zeros(1000), np.zeros(1000), True)
    spread = np.exp(rng.normal(0, 8, 1000))
    for given in spread.astype(np.float32), np.arange(1000) / 100:
        buffer.update_priorities(buffer.ids, given)
        assert buffer.priorities(buffer.ids).tolist() == given.tolist()
    buffer.update_priorities(buffer.ids, spread)
    np.testing.assert_allclose(buffer.priorities(buffer.ids), spread, rtol=1e-13)


def test_keys_may_come_in_another_order_but_types_must_match():
    buffer, other, wider = ReplayBuffer(9), ReplayBuffer(9), ReplayBuffer(9)
    a, b, extras = np.arange(3), np.float32(2), {"x": np.int8(1), "y": np.ones(2)}
    buffer.add({"a": a, "b": b}, 0, 0, {"a": a, "b": b}, True, extras=extras)
    other.add({"b": b, "a": a}, 0, 0, {"b": b, "a": a}, True, extras=dict(reversed(extras.items())))
    buffer.extend(other)
    assert_batch(buffer.get(1), fields_of(buffer.get(0)) | {"ids": 1})
    wider.add({"a": a, "b": 2.0}, 0, 0, {"a": a, "b": 2.0}, True, extras=extras)
    with refused(buffer, ValueError, r"the other buffer has obs .*float64.*holds .*float32"):
        buffer.extend(wider)
    with refused(buffer, TypeError, "other must be a buffer or a Dataset, but is list"):
        buffer.extend([])
    assert buffer.extend(ReplayBuffer(9)).size == 0
