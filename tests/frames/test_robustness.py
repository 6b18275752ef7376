"""Misuse and lack of memory end in exceptions. Each check has a process of its own to crash."""

import contextlib
import itertools

import numpy as np
import pytest

from fastframes import FrameDeque, LazyFrames, stack
from fastframes._frames import _core
from tests.frames.helpers import JoinedFrames, numbered
from tests.support import MIB, assert_same, in_subprocess, spare_memory


def failed_allocation():
    frames = [np.full(48 * MIB, number, np.uint8) for number in range(3)]
    deque = FrameDeque(2)
    deque.reset(frames[0])
    deque.append(frames[1])
    lazy = deque.stack()
    for call in (
        lambda: deque.append(frames[2]),
        lambda: deque.reset(frames[2]),
        lambda: LazyFrames(frames[2:], compress=True),
        lambda: np.asarray(lazy),
        lambda: lazy[0],
        lambda: stack([lazy] * 100_000),
    ):
        with spare_memory(8 * MIB), pytest.raises(MemoryError):
            call()
    assert_same(deque.stack(), np.stack(frames[:2]))
    deque.append(frames[2])
    assert_same(deque.stack(), np.stack(frames[1:]))


def objects_that_skipped_their_constructor():
    blank = LazyFrames.__new__(LazyFrames)
    for use in (np.asarray, len, repr, lambda x: x[0], lambda x: stack([x]), LazyFrames.__reduce__):
        with pytest.raises(TypeError, match="__init__ was not called"):
            use(blank)
    deque = FrameDeque.__new__(FrameDeque)
    deque.append(1)
    assert np.asarray(deque.stack()).tolist() == [1]
    with pytest.raises(TypeError, match="already in use"):
        deque.__init__(5)


def frames_that_meddle_while_being_read():
    deque = FrameDeque(3)
    deque.reset(numbered(1))

    class Meddler:
        def __array__(self, dtype=None, copy=None):
            deque.reset(np.zeros(2))
            return numbered(2)

    with pytest.raises(ValueError, match="frame has shape"):
        deque.append(Meddler())
    assert_same(deque.stack(), np.zeros((3, 2)))

    def growing():
        frame = np.zeros(4)
        yield frame
        frame.resize(4000, refcheck=False)
        yield frame

    with pytest.raises(ValueError, match=r"frames\[1\] has shape"):
        LazyFrames(growing())


def empty_frames_with_huge_sides():
    for shape in [(2**40, 0), (0, 2**40)]:
        assert np.asarray(LazyFrames([np.empty(shape, np.uint8)] * 2)).shape == (2, *shape)
    for cls in (LazyFrames, JoinedFrames):
        with pytest.raises(ValueError, match="a frame cannot have shape"):
            np.asarray(cls([np.empty((0, 2**62), np.uint8)] * 4))


def nonsense_in_a_pickle():
    deque = FrameDeque(2)
    deque.reset(numbered(1))
    lazy = LazyFrames([numbered(1)], compress=True)
    frame, kind = lazy._shared_frames[0], lazy.__reduce__()[1][2]
    nonsense = [None, 0, -1, 2**70, "", b"x", (), (0,), (frame,) * 2000, (_core.Frame(),)]
    nonsense += [int, object, FrameDeque, LazyFrames, JoinedFrames, _core.FrameType("u1", ())]
    for original in (lazy, deque, frame, kind):
        restore, arguments = original.__reduce__()[:2]
        for place, value in itertools.product(range(len(arguments)), nonsense):
            with contextlib.suppress(TypeError, ValueError, OverflowError, AttributeError):
                made = restore(*arguments[:place], value, *arguments[place + 1 :])
                np.asarray(made.stack() if isinstance(made, FrameDeque) else made)
    assert_same(lazy, numbered(1)[None])


@pytest.mark.parametrize(
    "check",
    [
        failed_allocation,
        objects_that_skipped_their_constructor,
        frames_that_meddle_while_being_read,
        empty_frames_with_huge_sides,
        nonsense_in_a_pickle,
    ],
)
def test_the_interpreter_survives(check):
    in_subprocess(check)
