"""Each frame is held once and compressed at most once."""

import collections
import gc
import pickle
import tracemalloc

import lz4.block
import numpy as np
import pytest

from fastframes import FrameDeque, LazyFrames, stack
from fastframes._frames import _core
from tests.frames.helpers import dense_stacks, distinct_frames, numbered, slide, stored_bytes
from tests.support import assert_same, noise

FRAMES = [numbered(number) for number in range(1003)]


@pytest.mark.parametrize("compress", [False, True])
def test_kept_stacks_share_their_frames_even_after_reading(compress):
    before = _core.compressions()
    stacks = slide(FRAMES, compress=compress)[3:]
    size = stored_bytes(stacks)
    assert_same(np.array(stacks), dense_stacks(FRAMES)[3:])
    pickle.dumps(stacks)
    assert (len(stacks), len(distinct_frames(stacks))) == (1000, 1003)
    assert stored_bytes(stacks) == size
    assert _core.compressions() - before == (1003 if compress else 0)


@pytest.mark.parametrize("compress", [False, True])
def test_stacks_built_by_hand_share_too(compress):
    before = _core.compressions()
    window, stacks = collections.deque(FRAMES[:3], maxlen=4), []
    for frame in FRAMES[3:]:
        window.append(frame.copy())
        stacks.append(LazyFrames(list(window), compress))
    count = len(distinct_frames(stacks))
    assert 1003 <= count <= 1020
    assert _core.compressions() - before == (count if compress else 0)
    assert_same(stack(stacks), dense_stacks(FRAMES)[3:])


def test_sharing_goes_by_bytes_not_by_identity():
    frame = numbered(1)
    first = LazyFrames([frame])
    frame[5, 5] = 2
    second = LazyFrames([frame])
    assert (first[0, 5, 5], second[0, 5, 5]) == (1, 2)


def test_equal_bytes_keep_their_own_shape_and_dtype():
    frames = [np.zeros((4, 4), np.uint8), np.zeros(4, np.float32), np.zeros((2, 1), np.int64)]
    for lazy, frame in zip([LazyFrames([frame]) for frame in frames], frames, strict=True):
        assert_same(lazy, frame[None])


def test_more_live_frames_than_the_constructor_remembers_stay_apart():
    stacks = [LazyFrames([number], compress=True) for number in range(20_000)]
    assert_same(stack(stacks)[:, 0], np.arange(20_000))


def test_an_agent_that_keeps_only_obs_and_next_obs_compresses_nothing():
    before = _core.compressions()
    deque = FrameDeque(4)
    deque.reset(FRAMES[0])
    obs = deque.stack()
    for frame in FRAMES[1:100]:
        deque.append(frame)
        next_obs = deque.stack()
        assert_same(obs[1:], next_obs[:-1])
        obs = next_obs
    assert _core.compressions() == before


def test_a_reset_frame_is_held_and_compressed_once():
    before = _core.compressions()
    stacks = slide(FRAMES[:1], k=16)
    assert len(distinct_frames(stacks)) == 1
    assert _core.compressions() - before == 1


def test_kept_frames_are_compressed_across_resets():
    deque, stacks = FrameDeque(4), []
    for number, frame in enumerate(FRAMES[:60]):
        deque.append(frame) if number % 3 else deque.reset(frame)
        stacks.append(deque.stack())
    assert all(len(frame.data) < FRAMES[0].nbytes for frame in distinct_frames(stacks[:50]))


def test_noise_is_never_made_larger():
    frames = noise(np.random.default_rng(0), (50, 84, 84))
    assert stored_bytes(slide(frames)) == frames.nbytes


def test_memory_follows_the_stacks_that_are_kept(atari_frames):
    frames = atari_frames("Pong")
    tracemalloc.start()
    try:
        stacks = slide(frames)
        for lazy in stacks:
            np.asarray(lazy)
        held = tracemalloc.get_traced_memory()[0]
        del stacks, lazy
        gc.collect()
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0 < held < frames.nbytes / 8
    assert left < frames[0].nbytes


@pytest.mark.parametrize("game", ["Pong", "BeamRider"])
def test_the_lz4_package_reads_our_blocks(atari_frames, game):
    frames = atari_frames(game)
    for frame, lazy in zip(frames, slide(frames, k=1), strict=True):
        block = lazy._shared_frames[0].data
        assert lz4.block.decompress(block, uncompressed_size=frame.nbytes) == frame.tobytes()


@pytest.mark.parametrize("mode", ["default", "fast", "high_compression"])
def test_we_read_the_lz4_package_s_blocks(atari_frames, mode):
    frames = atari_frames("BeamRider")[::8]
    restore, (version, cls, kind, _, compress), _ = LazyFrames(frames).__reduce__()
    blocks = [lz4.block.compress(frame.tobytes(), mode, store_size=False) for frame in frames]
    foreign = tuple(_core.restore_frame(frames[0].nbytes, block) for block in blocks)
    assert_same(restore(version, cls, kind, foreign, compress), frames)
