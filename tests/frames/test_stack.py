import numpy as np
import pytest

from fastframes import LazyFrames, stack
from tests.frames.helpers import JoinedFrames, dense_stacks, numbered, slide
from tests.support import assert_same

FRAMES = [numbered(number, (84, 84)) for number in range(40)]
DENSE = dense_stacks(FRAMES)


@pytest.fixture(scope="module")
def stacks():
    return slide(FRAMES)


@pytest.mark.parametrize("rows", [[3], [7, 7, 0], list(range(40))[::-1]])
def test_any_iterable_in_any_order(stacks, rows):
    for container in (list, tuple, iter):
        assert_same(stack(container([stacks[row] for row in rows])), DENSE[rows])


def test_stacks_from_different_sources_mix(stacks):
    mixed = [stacks[5], LazyFrames(DENSE[6]), LazyFrames(DENSE[7], compress=True)]
    assert_same(stack(mixed), DENSE[5:8])


def test_joined_stacks(atari_frames, frames_simd):
    dense = dense_stacks(atari_frames("BeamRider")[:30])
    joined = [JoinedFrames(frames[..., None], compress=True) for frames in dense]
    assert_same(stack(joined), np.moveaxis(dense, 1, -1))


def test_out_is_filled_and_returned(stacks):
    whole = np.zeros((42, *DENSE.shape[1:]), DENSE.dtype)
    out = whole[1:-1]
    assert stack(stacks, out=out) is out
    assert_same(out, DENSE)
    assert not whole[[0, -1]].any()


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        ([0], TypeError, "out must be a NumPy array, but is a list"),
        (np.zeros((3, 4, 84, 84), "u2"), ValueError, r"\(3, 4, 84, 84\).*\(2, 4, 84, 84\)"),
        (np.zeros((2, 4, 84, 84), "i2"), ValueError, "out is int16.* result is uint16"),
        (np.zeros((2, 4, 84, 84), "u2", order="F"), ValueError, "C-contiguous"),
        (read_only(np.zeros((2, 4, 84, 84), "u2")), ValueError, "writable"),
    ],
)
def test_a_bad_out_is_left_alone(stacks, out, error, message):
    with pytest.raises(error, match=message):
        stack(stacks[5:7], out=out)
    assert not np.any(out)


@pytest.mark.parametrize(
    ("second", "error"),
    [
        (DENSE[0], TypeError),
        (None, TypeError),
        (LazyFrames(DENSE[0, :3]), ValueError),
        (LazyFrames(DENSE[0, :, :80]), ValueError),
        (LazyFrames(DENSE[0].astype(np.int16)), ValueError),
        (JoinedFrames(DENSE[0]), ValueError),
    ],
)
def test_the_odd_one_out_is_named(stacks, second, error):
    with pytest.raises(error, match=r"lazy_frames\[1\]"):
        stack([stacks[0], second])


def test_nothing_to_stack():
    with pytest.raises(ValueError, match="lazy_frames is empty"):
        stack([])


def test_recycled_memory_never_changes_under_a_view(stacks):
    held = []
    for row in range(30):
        held.append(stack(stacks[row : row + 8])[0, -1, :2])
        stack(stacks[:8])[...] = 9999
    assert [np.unique(view).tolist() for view in held] == [[row] for row in range(30)]
