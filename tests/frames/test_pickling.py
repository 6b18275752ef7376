import copy
import pickle

import numpy as np
import pytest

from fastframes import FrameDeque, LazyFrames, stack
from fastframes._frames import _core
from tests.frames import make_data
from tests.frames.helpers import JoinedFrames, dense_stacks, distinct_frames, slide, stored_bytes
from tests.support import assert_same


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickled_list_stays_shared_and_compressed(atari_frames, protocol):
    frames = atari_frames("Pong")
    stacks = slide(frames)
    before = _core.compressions()
    loaded = pickle.loads(pickle.dumps(stacks, protocol))
    assert_same(stack(loaded), dense_stacks(frames))
    assert len(distinct_frames(loaded)) == len(frames)
    assert stored_bytes(loaded) == stored_bytes(stacks) < frames.nbytes / 8
    assert _core.compressions() == before


def test_a_pickle_is_little_more_than_its_frames(atari_frames):
    stacks = slide(atari_frames("Pong"))
    assert len(pickle.dumps(stacks)) < stored_bytes(stacks) + 100 * len(stacks)


def test_frames_still_in_the_deque_are_pickled_compressed(atari_frames):
    deque = FrameDeque(4)
    for frame in atari_frames("Pong")[100:104]:
        deque.append(frame)
    assert len(pickle.dumps(deque.stack())) < frame.nbytes


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_share_the_frames(duplicate):
    lazy = LazyFrames(make_data.FRAMES, compress=True)
    assert_same(duplicate(lazy), make_data.FRAMES)
    assert len(distinct_frames([lazy, duplicate(lazy)])) == len(lazy)


def test_a_subclass_keeps_its_type_and_attributes():
    joined = JoinedFrames(make_data.FRAMES)
    joined.note = "kept"
    loaded = pickle.loads(pickle.dumps(joined))
    assert (type(loaded), loaded.note) == (JoinedFrames, "kept")
    assert_same(loaded, joined)


def test_format_1_still_loads():
    stacks, by_hand, deque = pickle.loads((make_data.FOLDER / "frames-v1.pickle").read_bytes())
    frames = make_data.FRAMES
    assert_same(stack(stacks), dense_stacks(frames))
    assert len(distinct_frames(stacks)) == len(frames)
    assert_same(by_hand, np.array([[0.5, -0.0], [np.inf, 3]], np.float32))
    deque.append(frames[0])
    assert_same(deque.stack(), frames[[-2, -1, 0]])


@pytest.mark.parametrize("original", [LazyFrames([1, 2]), FrameDeque(2)])
def test_a_newer_format_is_refused(original):
    restore, (version, *rest), _ = original.__reduce__()
    with pytest.raises(ValueError, match=r"pickled in format 2.* reads format 1"):
        restore(version + 1, *rest)


def test_damaged_frames_are_refused():
    lazy = LazyFrames(make_data.FRAMES[:1], compress=True)
    restore, (version, cls, kind, (frame,), compress), _ = lazy.__reduce__()
    size = lazy.nbytes
    for frames in [(None,), (_core.restore_frame(3, b"abc"),)]:
        with pytest.raises(ValueError, match="damaged"):
            restore(version, cls, kind, frames, compress)
    for data in (b"", bytes(size + 1)):
        with pytest.raises(ValueError, match="damaged"):
            _core.restore_frame(size, data)
    cut = restore(version, cls, kind, (_core.restore_frame(size, frame.data[:-3]),), compress)
    with pytest.raises(ValueError, match="damaged"):
        np.asarray(cut)
