"""A sharded buffer gives what one local buffer would."""

import numpy as np
import pytest
import ray
from scipy.stats import chisquare

from fastframes import Batch, ReplayBuffer, Transform, TransitionWriter
from fastframes._replay.batch.wide_ids import split_if_wide
from fastframes.distributed import ShardedReplayBuffer
from tests.replay.windows import window_of
from tests.support import assert_same

from .helpers import node_of, packet

FIELDS = ("obs", "action", "reward", "next_obs", "terminated", "truncated", "discount", "extras")


def draw(buffer, batches=40, size=500, **options):
    drawn = [buffer.sample(size, **options) for _ in range(batches)]
    return np.stack([batch.action for batch in drawn]), np.stack([batch.weight for batch in drawn])


def assert_drawn_like(actions, masses):
    counts, masses = np.bincount(actions.ravel(), minlength=len(masses)), np.asarray(masses)
    assert not counts[masses == 0].any()
    expected = masses[masses > 0] / masses.sum() * counts.sum()
    assert chisquare(counts[masses > 0], expected).pvalue > 1e-6


def test_batches_are_exact_weighted_and_repeatable(cluster, atari_frames):
    frames, numbers = atari_frames("Pong"), np.arange(40)
    with ShardedReplayBuffer(1e2, alpha=1) as buffer:
        for shard, rows in enumerate(np.split(numbers, 2)):
            writer, steps = TransitionWriter(), (frames[rows], rows, rows, frames[rows + 1], False)
            writer.add_batch(*steps, streams=0, priorities=rows + 1)
            buffer.ingest(writer.flush(), shard=shard)
        buffer.gamma = 0.5

        def take(count, **options):
            batches = buffer.batches(200, beta=1, **options)
            return Batch.concat(next(batches) for _ in range(count))

        drawn = take(30, seed=1)
        assert_same(drawn.obs, frames[drawn.action])
        assert_same(drawn.next_obs, frames[drawn.action + 1])
        assert_drawn_like(drawn.action, numbers + 1)
        first = drawn[:200]
        assert first.weight == pytest.approx((first.action.min() + 1) / (first.action + 1))
        assert set(drawn.discount) == {0.5}

        again = take(30, seed=1, fields=["action"], device="cpu")
        assert (again.obs, again.action.tolist()) == (None, drawn.action.tolist())
        assert take(1, seed=1, rank=1, world_size=2).ids.tolist() != first.ids.tolist()
        buffer.update_priorities(again.ids, again.action == 7)
        assert set(take(2).action) == {7}
        buffer.reset_priorities()
        assert_drawn_like(take(10).action, np.ones(40))

        shift = Transform(shift=2, dtype="float32")
        for batch in buffer.sample(8, transform=shift), take(1, transform=shift)[:8]:
            pairs = zip(batch.next_obs, frames[batch.action + 1], strict=True)
            assert len({window_of(result, shift, frame) for result, frame in pairs}) > 1
        for name, value in {"epochs": 1, "among": [0], "sampler": [[0]]}.items():
            with pytest.raises(ValueError, match=f"{name} needs a local buffer"):
                buffer.batches(4, **{name: value})
        with pytest.raises(ValueError, match="load_state_dict need a local buffer"):
            buffer.batches(4).state_dict()


def test_atari_from_remote_writers_comes_back_exactly(cluster, atari_frames):
    @ray.remote
    def play(buffer, frames, first):
        writer, sent = TransitionWriter(), []
        for time in range(4, 304):
            obs, next_obs = (
                {"screen": frames[end - 4 : end], "clock": np.float64(end)}
                for end in (time, time + 1)
            )
            ends = time % 130 == 0, time == 200
            writer.add(obs, first + time - 4, time % 7, next_obs, *ends, extras={"odd": time % 2})
            if len(writer) == 50:
                sent.append(writer.flush())
                buffer.ingest(sent[-1])
        return sent

    local = ReplayBuffer(600)
    with ShardedReplayBuffer(600, n_step=3, gamma=0.5, seed=0) as buffer:
        assert node_of(buffer, 0) != node_of(buffer, 1)
        games = atari_frames("Pong"), atari_frames("BeamRider")
        for sent in ray.get([play.remote(buffer, g, 300 * i) for i, g in enumerate(games)]):
            for each in sent:
                local.ingest(each)
            assert not buffer.ingest(sent[0]).size, "a repeat through another handle"
        assert [shard["transitions"] for shard in buffer.stats()["shards"]] == [300, 300]
        assert len(buffer) == 600

        first = buffer.sample(64)
        out = buffer.sample(64)
        for _ in range(20):
            assert buffer.sample(64, out=out) is out
        single = buffer.sample(200, n_step=1)
    for batch, n_step in (first, 3), (out, 3), (single, 1):
        expected = local.get(batch.action, n_step=n_step, gamma=0.5)
        for name in FIELDS:
            assert_same(getattr(batch, name), getattr(expected, name), name)
        assert (batch.weight == 1).all()
    for number, screen in zip(single.action, single.obs["screen"], strict=True):
        assert_same(screen, games[number // 300][number % 300 :][:4])


def test_uniform_draws_span_unequal_shards_and_bad_calls_change_nothing(cluster):
    with ShardedReplayBuffer(302, shards=3, seed=0) as buffer:
        with pytest.raises(ValueError, match="the buffer is empty"):
            buffer.sample(1)
        buffer.ingest(packet(range(90)), shard=0)
        buffer.ingest(packet(range(90, 100)), shard=1)

        good = packet(range(100, 150))
        damaged = bytearray(good)
        damaged[-20] ^= 1
        for bad in bytes(damaged), good[:-1], good[:9], packet(np.arange(5.0)):
            with pytest.raises(ValueError, match=r"^the packet"):
                buffer.ingest(bad, shard=2)
        for error, text, call in [
            (TypeError, "packet must be bytes", lambda: buffer.ingest("text")),
            (ValueError, "shard must be at most 2", lambda: buffer.ingest(good, shard=3)),
            (ValueError, "batch_size", lambda: buffer.sample(0)),
            (ValueError, "made with alpha", lambda: buffer.sample(1, beta=0.4)),
            (ValueError, "made with alpha", lambda: buffer.update_priorities([0], [1])),
            (ValueError, "snapshots=FOLDER", buffer.snapshot),
        ]:
            with pytest.raises(error, match=text):
                call()
        assert not buffer.ingest(TransitionWriter().flush()).size
        assert len(buffer) == 100

        actions, _ = draw(buffer)
        assert_drawn_like(actions, np.ones(100))
        assert_drawn_like(actions[:, -50:], np.ones(100))  # Rows are not in the shards' order.

        # A shard that was empty joins in, also when another handle fills it.
        ray.get(ray.remote(lambda handle: handle.ingest(good, shard=2)).remote(buffer))
        draw(buffer)
        assert_drawn_like(draw(buffer)[0], np.ones(150))

        for shard in range(3):
            buffer.ingest(packet(range(200)), shard=shard)
        assert len(buffer) == buffer.capacity == 302
    with pytest.raises(ValueError, match="closed"):
        buffer.sample(1)


def test_priorities_and_weights_span_shards_of_unequal_mass(cluster):
    priorities = np.r_[np.linspace(1, 4, 40), np.linspace(50, 400, 10)]
    with ShardedReplayBuffer(100, alpha=0.5, seed=0) as buffer:
        parts = np.split(np.arange(50), [40])
        ids = np.concatenate([buffer.ingest(packet(p, priorities=priorities[p])) for p in parts])

        def check(**options):
            actions, weights = draw(buffer, **options)
            assert_drawn_like(actions, priorities**0.5)
            masses = priorities[actions] ** 0.5
            expected = (masses.min(1, keepdims=True) / masses) ** options.get("beta", 0.4)
            np.testing.assert_allclose(weights, expected, rtol=1e-5)

        check()
        batch = buffer.sample(100)
        assert_same(batch.ids, ids[batch.action])

        priorities = np.r_[np.full(20, 900.0), np.zeros(25), np.ones(5)]
        buffer.update_priorities(ids, priorities[:, None])
        buffer.update_priorities([-1, 2**62, 12345], 1e9)
        for bad in -1, np.nan, [1, 2]:
            with pytest.raises(ValueError, match="priorit"):
                buffer.update_priorities(ids, bad)
        check(beta=1, size=499)  # Another size, so nothing that was fetched ahead.
        buffer.update_priorities(ids, 0)
        with pytest.raises(ValueError, match="every priority is zero"):
            draw(buffer)


def test_ids_that_were_cut_and_options_that_are_fixed_are_refused(cluster):
    with ShardedReplayBuffer(10, shards=1, alpha=1, prefetch=0) as buffer:
        ids = buffer.ingest(packet(range(4)))
        for cut in ids.astype(np.int32), ids.astype(np.uint32), ids.astype(np.int32).tolist():
            with pytest.raises(ValueError, match="they were cut"):
                buffer.update_priorities(cut, 0)
        buffer.update_priorities([-1], 0)
        buffer.update_priorities(split_if_wide(ids), [0, 0, 1, 0])  # as they come out of JAX
        assert set(buffer.sample(20).action) == {2}

        for name in "capacity", "shards", "alpha", "max_bytes", "prefetch", "codec", "beta":
            with pytest.raises(AttributeError, match=f"^{name} cannot be set"):
                setattr(buffer, name, 1)
        buffer.n_step = 2
        assert (buffer.n_step, buffer.sample(1).next_obs.tolist()) == (2, [4])


@pytest.mark.parametrize(
    "options",
    [{"shards": 0}, {"shards": 11}, {"alpha": -1}, {"prefetch": -1}, {"timeout": 0}, {"gamma": 2}],
)
def test_bad_options_are_refused_before_ray_starts(options, monkeypatch):
    monkeypatch.delattr("fastframes.distributed._buffer.connect")
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        ShardedReplayBuffer(10, **options)
