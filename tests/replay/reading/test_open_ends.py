"""Episodes that come without an observation after their last action."""

import numpy as np
import pytest

from fastframes import Batch, Dataset, PrioritizedReplayBuffer, ReplayBuffer, TransitionWriter
from fastframes._replay.reading.compressed import BatchDecoder
from fastframes._replay.stores.shards import sample_compressed
from tests.replay import make_data
from tests.replay.checks import refused, through_file, through_pickle

OPEN = [False, False, False, True] + [False] * 4


def with_episodes(target):
    """Only the first episode's last step, which has the id 3, is an open end."""
    target.add_episode([0, 1, 2, 3], [0, 1, 2, 3], [1, 2, 4, 8], False)
    target.add_episode([10, 11, 12], [10, 11], [1, 1], False)
    target.add_episode([20, 21], [20, 21], [1, 1], True)
    return target


def ingested(buffer, _):
    other = ReplayBuffer(99, seed=0)
    other.ingest(through_pickle(with_episodes(TransitionWriter())).flush())
    return other


def extended(buffer, _):
    other = ReplayBuffer(99, seed=0)
    other.extend(buffer)
    return other


def opened(buffer, path):
    buffer.save(path)
    return Dataset.open(path, seed=0)


WAYS = [
    lambda buffer, _: buffer,
    lambda buffer, _: buffer.subset(buffer.ids),
    *(through_file, through_pickle, ingested, extended, opened),
]


@pytest.fixture(params=WAYS)
def source(request, either_class, tmp_path):
    return request.param(with_episodes(either_class(99, seed=0)), tmp_path / "saved")


def test_get_and_epochs_keep_it_and_mark_it(source):
    batch = source.get(range(8))
    assert batch.padded["next_obs"].tolist() == OPEN
    assert batch.next_obs.tolist() == [1, 2, 3, 3, 11, 12, 21, 21]
    epoch = Batch.concat(source.batches(3, epochs=1))
    assert sorted(epoch.ids) == list(range(8))
    assert (epoch.padded["next_obs"] == (epoch.ids == 3)).all()


def test_it_is_drawn_only_without_next_obs(source):
    others = {0, 1, 2, 4, 5, 6, 7}
    assert set(next(source.batches(300)).ids) == set(source.sample(300).ids) == others
    assert set(source.sample(300, fields=[], offsets={"next_obs": [0]}).ids) == others
    batch = source.sample(300, fields=["obs", "action"])
    assert (set(batch.ids), batch.padded) == (others | {3}, None)


def test_returns_stop_before_it(source):
    batch = source.get(range(4), n_step=3, gamma=0.5)
    assert batch.reward.tolist() == [3, 4, 4, 8]
    assert batch.discount.tolist() == [0.125, 0.25, 0.5, 0.5]
    assert batch.next_obs.tolist() == [3, 3, 3, 3]
    assert batch.padded["next_obs"].tolist() == OPEN[:4]


def test_sequences_and_offsets_mark_it(source):
    batch = source.sample_sequences(50, 3, boundary="pad")
    assert (batch.ids == 3).any() and (batch.padded["next_obs"] == (batch.ids == 3)).all()
    batch = source.get([2, 3], offsets={"next_obs": [-1, 0, 1]})
    assert batch.next_obs.tolist() == [[2, 3, 3], [3, 3, 3]]
    assert batch.padded["next_obs"].tolist() == [[0, 0, 1], [0, 1, 1]]


def test_a_shard_leaves_it_out_too():
    parts = [sample_compressed(with_episodes(ReplayBuffer(99, seed=0)), 200, 3, 0.5)]
    batch, _ = BatchDecoder().decode(parts)
    assert 3 not in batch.ids
    rows = batch[batch.ids == 1]
    assert (set(rows.reward), set(rows.next_obs)) == ({4}, {3})


def test_the_other_steps_keep_their_chances_however_large_its_priority():
    buffer = with_episodes(PrioritizedReplayBuffer(8, alpha=1, seed=0))
    for large in 3, 1e12:
        buffer.update_priorities(range(8), [1, 3, 0, large, 0, 0, 0, 0])
        batch = buffer.sample(4000, beta=1)
        assert set(batch.ids) == {0, 1}
        assert batch.ids.mean() == pytest.approx(0.75, abs=0.03)
        np.testing.assert_allclose(batch.weight, np.where(batch.ids == 0, 1, 1 / 3), rtol=1e-6)
    buffer.add_episode([5], [5], [0], False)
    assert set(buffer.sample(50).ids) == {1}


def test_terminated_decides_also_when_it_is_updated(either_class):
    buffer = either_class(9, seed=0)
    buffer.add_episode([5], [0], [0], True)
    assert buffer.sample(1).padded is None
    buffer.update(0, terminated=False, truncated=True)
    with pytest.raises(ValueError, match="Leave next_obs out of fields"):
        buffer.sample(1)
    buffer.update(0, terminated=True)
    assert buffer.sample(1).padded["next_obs"].tolist() == [False]


def test_a_loop_goes_on_when_the_first_one_arrives():
    buffer = ReplayBuffer(99, seed=0)
    buffer.add_episode([0, 1], [0], [0], False, extras="whole")
    out, batches, earlier = buffer.get([0, 0]), buffer.batches(4, device="cpu"), buffer.get([0])
    assert out.padded is next(batches).padded is None
    buffer.add_episode([5], [0], [0], False, extras="open")
    assert all(next(batches).ids.tolist() == [0] * 4 for _ in range(5))
    for ids in [0, 1], [1, 0]:
        assert buffer.get(ids, out=out) is out
        assert out.padded["next_obs"].tolist() == ids
    assert Batch.concat([earlier, out]).padded["next_obs"].tolist() == [0, 1, 0]


def test_fields_that_can_be_listed_only_once():
    batch = with_episodes(ReplayBuffer(9)).get([3], fields=iter(["next_obs"]))
    assert batch.next_obs.tolist() == [3]


def test_texts_of_observations_are_saved_beside_it(tmp_path):
    buffer = ReplayBuffer(9)
    buffer.add_episode({"task": ["a", "b"]}, None, [0, 0], False)
    assert through_file(buffer, tmp_path / "saved").get([1]).next_obs["task"].tolist() == ["b"]


def test_the_kept_file_and_packet_have_the_new_flags():
    subset = ReplayBuffer.load(make_data.FOLDER / "gaps-v4.ffrb")
    batch = subset.get(subset.ids, n_step=2)
    assert batch.obs.tolist() == list(range(1, 40, 2))
    assert batch.padded["next_obs"].tolist() == [False] * 19 + [True]
    buffer = ReplayBuffer(99)
    buffer.ingest((make_data.FOLDER / "open-end-v3.bin").read_bytes())
    assert buffer.get([38, 39]).padded["next_obs"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("obs", "steps", "message"),
    [
        (np.broadcast_to(np.uint8(0), (5 * 10**9, 4)), 5 * 10**9, "one call adds at most"),
        (np.broadcast_to(np.uint8(0), (10**4, 2**28 + 1)), 10**4, "limit is 256 MiB"),
        (np.broadcast_to(np.uint8(0), (10**4 + 1, 2**28 + 1)), 10**4, "limit is 256 MiB"),
    ],
    ids=["steps", "a row", "a row, and a final observation"],
)
def test_an_episode_past_a_limit_is_refused_at_once(obs, steps, message):
    buffer, rewards = ReplayBuffer(9), np.broadcast_to(0.0, steps)
    with refused(buffer, ValueError, message):
        buffer.add_episode(obs, None, rewards, False)
    with refused(buffer, ValueError, message):
        buffer.add_batch(obs[:steps], None, rewards, obs[:steps], False, streams=0)
    with refused(buffer, ValueError, "one call adds at most"):
        buffer.add_episode(range(5 * 10**9 + 1), None, range(5 * 10**9), False)


@pytest.mark.parametrize("boundary", ["stop", "pad", "cross"])
@pytest.mark.parametrize("kind", [ReplayBuffer, PrioritizedReplayBuffer])
def test_no_sequence_whose_last_next_obs_is_read_ends_at_one(kind, boundary):
    buffer = with_episodes(kind(99, seed=0))
    options = {"boundary": boundary, "next_obs": "last"}
    every = buffer.sample_sequences(500, 2, boundary=boundary).ids
    batch = buffer.sample_sequences(500, 2, **options)
    assert set(batch.ids[:, 0]) == set(every[every.max(1) != 3, 0])
    assert not batch.padded["next_obs"].any()
    with pytest.raises(ValueError, match="no sequence that can be drawn has an observation"):
        buffer.sample_sequences(1, 2, among=[2], **options)


def test_whole_sequences_keep_their_chances_where_most_are_not():
    buffer = PrioritizedReplayBuffer(10**5, alpha=1, seed=0)
    for _ in range(2000):
        buffer.add_episode(range(10), range(10), np.zeros(10), False)
    buffer.update_priorities(buffer.ids, np.tile([1, 3] + [1] * 8, 2000))
    first = buffer.sample_sequences(2000, 8, boundary="pad", next_obs="last").obs[:, 0]
    assert set(first) == {0, 1}
    assert first.mean() == pytest.approx(0.75, abs=0.03)


def test_the_one_whole_sequence_is_found_among_many_that_are_not():
    buffer = ReplayBuffer(999, seed=0)
    for _ in range(200):
        buffer.add_episode([0, 1], [0, 0], [0, 0], False)
    buffer.add_episode([5, 6, 7], [0, 0], [0, 0], False)
    assert buffer.sample_sequences(9, 2, next_obs="last").next_obs.tolist() == [7] * 9
