"""`Mix`."""

import os
import pickle

import numpy as np
import pytest
from scipy import stats

from fastframes import (
    Batch,
    Dataset,
    Mix,
    PrioritizedReplayBuffer,
    ReplayBuffer,
    StepBuffer,
    Transform,
)
from tests.replay.checks import assert_batch, fields_of, repeating
from tests.replay.counting import add_counting, assert_intact
from tests.replay.windows import window_of
from tests.support import assert_same, noise


def counting(first=0, count=100, cls=ReplayBuffer, **options):
    buffer = cls(**{"capacity": 1000, "seed": 0} | options)
    add_counting(buffer, first, count)
    return buffer


def episode(obs, extras=None, steps=3, terminated=True):
    buffer = ReplayBuffer(10)
    buffer.add_episode(obs, np.arange(steps), np.ones(steps), terminated, extras=extras)
    return buffer


@pytest.fixture
def sources(tmp_path):
    counting(1000, 300).save(tmp_path / "file")
    return [counting(), Dataset.open(tmp_path / "file"), counting(5000).subset(range(20, 80))]


@pytest.mark.parametrize("batch_size", [1, 5, 200])
def test_each_row_is_that_of_its_source(sources, batch_size):
    mix = Mix(sources, [1, 2, 1], seed=0)
    options = {"n_step": 3, "offsets": {"obs": [-1, 0], "next_obs": [-1, 0], "action": range(3)}}
    out = mix.sample(batch_size, **options)
    for batch in (
        mix.sample(batch_size, out=out, **options),
        next(mix.batches(batch_size, **options)),
    ):
        for number, source in enumerate(sources):
            own = batch[batch.source == number]
            expected = source.get(own.ids, **options)
            assert_batch(own, expected)
            assert_same(own.padded, expected.padded)


@pytest.mark.parametrize("next_obs", [True, "last"])
def test_sequences(sources, next_obs):
    mix = Mix(sources, [1, 1, 1], seed=0)
    options = {"boundary": "pad", "n_step": 2, "next_obs": next_obs}
    for batch in mix.sample_sequences(30, 9, **options), next(mix.batches(30, length=9, **options)):
        assert batch.source.shape == (30, 9)
        for number, source in enumerate(sources):
            own = batch[batch.source[:, -1] == number]
            assert_batch(own, next(source.batches(sampler=[own.ids[:, 0]], length=9, **options)))


def test_each_batch_has_each_share_and_the_remainders_are_drawn(sources):
    mix = Mix(sources, [0.25, 0.33, 0.42], seed=0)
    counts = np.array([np.bincount(mix.sample(10, fields=[]).source) for _ in range(2000)])
    assert (counts.min(0).tolist(), counts.max(0).tolist()) == ([2, 3, 4], [3, 4, 5])
    assert stats.chisquare((counts - [2, 3, 4]).sum(0), [1000, 600, 400]).pvalue > 0.001


def test_any_slice_has_about_the_same_shares(sources):
    batch = Mix(sources, [4, 3, 1]).sample(256, fields=["source"])
    for part in batch.source.reshape(8, 32):
        assert np.bincount(part).tolist() == [16, 12, 4]


def test_the_weights_follow_the_lengths_until_they_are_set():
    play = ReplayBuffer(1000)
    mix = Mix([play, counting()])
    batches = mix.batches(40, prefetch=0)
    assert next(batches).source.sum() == 40
    add_counting(play, 0, 300)
    assert (len(mix), next(batches).source.sum()) == (400, 10)
    mix.weights = [1, 0]
    assert next(batches).source.sum() == 0


def test_only_its_own_seed_decides(sources):
    mix, twin = (Mix(sources, seed=1) for _ in range(2))
    batches, before = twin.batches(16), pickle.dumps(sources[0])
    for _ in range(3):
        assert_batch(mix.sample(16), next(batches))
    assert_batch(pickle.loads(pickle.dumps(mix)).sample(16), mix.sample(16))
    assert_batch(pickle.loads(before).sample(16), sources[0].sample(16))


def test_without_a_seed_a_forked_child_draws_apart():
    mix, (read, write) = Mix([counting()]), os.pipe()
    if (child := os.fork()) == 0:
        os.write(write, mix.sample(32).ids.tobytes())
        os._exit(0)
    os.waitpid(child, 0)
    assert os.read(read, 256) != mix.sample(32).ids.tobytes()


def test_priorities_and_among_count_within_each_source():
    prioritized = counting(cls=PrioritizedReplayBuffer, alpha=1)
    prioritized.update_priorities([1, 2], [1, 4])
    batch = Mix([counting(), prioritized], seed=0).sample(300, beta=1, among=[[7], [1, 2]])
    assert np.bincount(batch.source).tolist() == [100, 200]
    rows = zip(batch.source.tolist(), batch.ids.tolist(), batch.weight.tolist(), strict=True)
    assert set(rows) == {(0, 7, 1), (1, 1, 1), (1, 2, 0.25)}


def test_only_what_is_read_must_agree():
    frames = noise(np.random.default_rng(0), (4, 20, 20, 3))
    first = episode({"rgb": frames, "task": "lift", "force": np.zeros(4)}, {"value": np.ones(3)})
    second = episode({"task": "push", "rgb": frames[:, :18, :19]})
    mix, transform = Mix([first, second], seed=0), Transform(crop=16, dtype="float32")
    with pytest.raises(
        ValueError, match=r"obs\['rgb'\] is uint8\[20, 20, 3\] in sources\[0\], but"
    ):
        mix.sample(4)
    with pytest.raises(
        ValueError, match=r"obs\['force'\] .* but missing in sources\[1\]. Only the"
    ):
        mix.sample(4, transform=transform)
    with pytest.raises(ValueError, match=r"sources\[1\]: fields names \('obs', 'force'\)"):
        mix.sample(4, fields=[("obs", "force")])
    options = {"fields": [("obs", "rgb"), ("obs", "task"), "action"], "transform": transform}
    for batch in mix.sample(12, **options), next(mix.batches(12, **options)):
        assert batch.obs["task"].tolist() == ["lift", "push"] * 6
        stored = [
            mix.sources[s].get(i).obs["rgb"] for s, i in zip(batch.source, batch.ids, strict=True)
        ]
        pairs = zip(batch.obs["rgb"], stored, strict=True)
        assert len({window_of(result, transform, image) for result, image in pairs}) > 3


def test_bytes_are_not_mixed_with_floats_that_may_have_another_scale():
    frames = np.zeros((4, 16, 16, 3), np.uint8)
    with pytest.raises(
        ValueError, match=r"made from uint8 in sources\[0\], but float32\[16, 16, 3\] in"
    ):
        Mix([episode(frames), episode(frames.astype("f4"))]).sample(
            2, transform=Transform(dtype="float32")
        )


def test_open_ends_of_one_source_are_marked():
    mix = Mix([episode(np.arange(4)), episode(np.arange(3), terminated=False)], seed=0)
    batch = mix.sample_sequences(4, 3)
    assert_same(batch.padded["next_obs"], (batch.source == 1) & (batch.ids == 2))


def test_a_batch_with_a_source_is_a_batch_like_any_other(sources):
    batch = Mix(sources).sample(6)
    assert_same(Batch.concat([batch[:2], batch[2:]]).to_torch().source, batch.source)
    assert_same(fields_of(pickle.loads(pickle.dumps(batch))), fields_of(batch))
    assert sources[0].sample(1).source is None


def test_sources_may_be_added_to_meanwhile():
    play, counts = counting(capacity=120), iter(range(100, 10**9, 10))
    mix = Mix([play, counting(), play])
    with repeating(
        lambda: add_counting(play, next(counts), 10), lambda: assert_intact(mix.sample(3))
    ):
        batches = mix.batches(24)
        for _ in range(50):
            assert_intact(mix.sample(24))
            assert_intact(next(batches))


@pytest.mark.parametrize(
    ("other", "weights", "options", "message"),
    [
        (ReplayBuffer(1), [1, 1], {}, r"sources\[1\] has a weight, but is empty"),
        (counting().subset([]), [1, 1e-9], {}, r"sources\[1\] has a weight, but is empty"),
        (counting(n_step=3), None, {}, r"differ in n_step, with \[1, 3\]: pass n_step="),
        (counting(gamma=0.5), None, {}, "differ in gamma"),
        (counting(count=3), [1, 1], {"length": 5}, r"sources\[1\]: length is 5, but no episode"),
        (counting(), None, {"beta": 1}, "no source is a Prioritized"),
        (counting(), None, {"among": [1, 2]}, "an entry for each of the 2 sources"),
    ],
)
def test_a_refused_draw_changes_nothing(other, weights, options, message):
    mix = Mix([counting(), other], weights, seed=0)
    with pytest.raises(ValueError, match=message):
        (mix.sample_sequences if "length" in options else mix.sample)(4, **options)
    mix.weights = [1, 0]
    untouched = Mix(mix.sources, [1, 0], seed=0)
    assert_batch(mix.sample(4, n_step=1, gamma=1), untouched.sample(4, n_step=1, gamma=1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mix([]), "at least one"),
        (lambda: Mix(counting().subset([0])), "must be a list"),
        (lambda: Mix([counting(), StepBuffer(1)]), r"sources\[1\] must be .* but is a StepBuffer"),
        (lambda: Mix([counting()], [1, 1]), "there are 1 sources"),
        (lambda: Mix([counting()], [-1]), "not negative"),
        (lambda: Mix([counting()], [0]), "all zero"),
        (lambda: Mix([ReplayBuffer(1)]).sample(1), "every source is empty"),
        (lambda: Mix([counting()]).batches(1, epochs=1), "epochs needs one buffer"),
        (lambda: Mix([counting()]).batches(sampler=[[0]]), "sampler needs one buffer"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
