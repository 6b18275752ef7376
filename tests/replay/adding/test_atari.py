"""Real frames: a quiet game and one whose screen flashes and scrolls."""

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer, TransitionWriter
from fastframes._replay.reading.compressed import BatchDecoder
from fastframes._replay.stores.shards import sample_compressed
from tests.replay.checks import assert_batch, everything, through_file
from tests.replay.sources import LAYOUTS, add_episode, stacks_of


def assert_holds_the_newest(buffer, stacks):
    ids = np.array(buffer.ids)
    assert_batch(everything(buffer), {"obs": stacks[ids], "next_obs": stacks[ids + 1]})
    batch = buffer.sample(64, n_step=3)
    last = np.minimum(batch.ids + 3, len(stacks) - 1)
    assert_batch(batch, {"obs": stacks[batch.ids], "next_obs": stacks[last]})


@pytest.mark.parametrize("game", ["Pong", "BeamRider"])
@pytest.mark.parametrize("layout", ["k,H,W", "H,W,k", "1,k,H,W"])
def test_grey_stacks(atari_frames, game, layout, codec, tmp_path):
    stacks = stacks_of(atari_frames(game), layout)
    buffer = ReplayBuffer(333, codec=codec, seed=0)
    add_episode(buffer, stacks)
    assert_holds_the_newest(buffer, stacks)
    assert_holds_the_newest(through_file(buffer, tmp_path / "buffer"), stacks)
    field = buffer.stats()["fields"]["obs"]
    assert (field["stack_size"], field["stack_axis"]) == (4, LAYOUTS[layout][1])


@pytest.mark.parametrize("game", ["Pong", "BeamRider"])
@pytest.mark.parametrize("layout", ["k,H,W", "H,W,k"])
def test_in_packets_and_compressed_batches(atari_frames, game, layout):
    stacks, writer = stacks_of(atari_frames(game), layout), TransitionWriter()
    buffer = ReplayBuffer(333, seed=0)
    for first in range(0, 400, 100):
        add_episode(writer, stacks[first : first + 101])
        packet = writer.flush()
        assert len(packet) < 100 * stacks[0].nbytes / 20
        buffer.ingest(packet)
    assert_holds_the_newest(buffer, stacks)
    batch, _ = BatchDecoder().decode([sample_compressed(buffer, 256, n_step=3)])
    last = np.minimum(batch.ids + 3, len(stacks) - 1)
    assert_batch(batch, {"obs": stacks[batch.ids], "next_obs": stacks[last]})


@pytest.mark.parametrize("layout", ["k,H,W,C", "H,W,k*C"])
def test_full_colour_stacks(atari_frames, layout):
    stacks = stacks_of(atari_frames("Pong", rgb=True)[:80], layout)
    buffer = ReplayBuffer(70, seed=0)
    add_episode(buffer, stacks)
    assert_holds_the_newest(buffer, stacks)
    assert buffer.stats()["bytes"]["frames"] < stacks.nbytes / 100


def test_each_codec_earns_its_place(atari_frames):
    frames, sizes = atari_frames("Pong"), {}
    for codec in ("delta", "lz4", "none"):
        buffer = ReplayBuffer(400, codec=codec)
        add_episode(buffer, stacks_of(frames), terminated=True)
        sizes[codec] = buffer.stats()["bytes"]["frames"]
        assert buffer.stats()["codec"] == codec
    assert sizes["delta"] * 2 < sizes["lz4"] < sizes["none"] / 8
    assert frames.nbytes <= sizes["none"] < frames.nbytes * 1.3


def test_two_games_interleaved_with_stable_baselines3_s_strides(atari_frames):
    games = np.stack([stacks_of(atari_frames(game)) for game in ("Pong", "BeamRider")], axis=1)
    rows = np.moveaxis(np.moveaxis(games, 2, -1).copy(), -1, 2)
    assert rows[0].strides == (28224, 1, 336, 4)
    buffer = PrioritizedReplayBuffer(800, n_step=3, seed=0)
    for step in range(400):
        buffer.add_batch(rows[step], [0, 1], [0, 0], rows[step + 1], [False, False])
    batch = buffer.sample_sequences(8, 20)
    steps, game = np.divmod(batch.ids, 2)
    assert_batch(batch, {"obs": games[steps, game], "next_obs": games[steps + 1, game]})
    assert (np.diff(steps) == 1).all() and (np.diff(game) == 0).all()
    assert buffer.stats()["frames"] < 800 * 1.3
