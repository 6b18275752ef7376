"""No call on the Cython types keeps a reference or a block, whether it succeeds or raises."""

import copy
import gc
import pickle
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

from fastframes import FrameDeque, LazyFrames, stack
from fastframes._frames import _core
from tests.frames.helpers import JoinedFrames, numbered, slide

ROUNDS = 300


class Subjects:
    def __init__(self):
        self.frames = [numbered(number) for number in range(4)]
        self.frame, self.odd = self.frames[0], np.zeros(3)
        self.lazy = LazyFrames(self.frames, compress=True)
        self.joined = JoinedFrames(self.frames, compress=True)
        self.large = LazyFrames([numbered(1, (256, 256))] * 3, compress=True)  # It frees the GIL.
        self.other = LazyFrames([self.odd])
        self.out, self.window = stack([self.lazy] * 2), np.asarray(self.lazy)
        self.deque = FrameDeque(4)
        self.deque.reset(self.frame)
        self.kind, self.shared = self.lazy.__reduce__()[1][2:4]
        cut = _core.restore_frame(self.frame.nbytes, self.shared[0].data[:-3])
        self.broken = _core.restore_stack(1, LazyFrames, self.kind, (cut,), True)

    def reference_counts(self):
        watched = [*vars(self).values(), *self.frames, *self.shared, self.shared[0].data]
        watched += [self.frame.dtype, self.lazy.dtype, self.kind.shape, LazyFrames, FrameDeque]
        return [sys.getrefcount(each) for each in watched]


def failing_frames(frame):
    yield frame
    raise ValueError


SUCCEEDING = {
    "construct": lambda s: (LazyFrames(s.frames), LazyFrames(iter(s.frames), compress=True)),
    "construct from views": lambda s: LazyFrames([s.frame.T, s.frame[::-1]]),
    "construct from lists": lambda s: LazyFrames([[1, 2], [3, 4]]),
    "describe": lambda s: (s.lazy.shape, s.lazy.dtype, len(s.lazy), repr(s.lazy), s.joined.shape),
    "decode": lambda s: [np.asarray(each, float) for each in (s.lazy, s.joined)],
    "decode much": lambda s: np.asarray(s.large),
    "index": lambda s: (s.lazy[1], s.lazy[-1, 2:], s.lazy[..., 0], s.joined[0], s.lazy + 1),
    "stack": lambda s: (stack([s.lazy] * 2), stack([s.joined]), stack([s.lazy] * 2, out=s.out)),
    "pickle": lambda s: pickle.loads(pickle.dumps([s.lazy, s.joined, s.deque])),
    "copy": lambda s: (copy.copy(s.lazy), copy.deepcopy([s.lazy, s.deque])),
    "append": lambda s: (s.deque.append(s.frame), s.deque.stack(), len(s.deque)),
    "push": lambda s: (
        s.deque._push(s.frame),
        s.deque._push_array(s.frame),
        s.deque._array(s.window),
    ),
    "reset": lambda s: (s.deque.reset(s.odd), s.deque.reset(s.frame)),
    "keep stacks": lambda s: slide(s.frames * 3),
}
RAISING = {
    "mixed frames": lambda s: LazyFrames([s.frame, s.odd]),
    "no frames": lambda s: LazyFrames([]),
    "not frames": lambda s: LazyFrames([object()]),
    "failing iterator": lambda s: LazyFrames(failing_frames(s.frame)),
    "second init": lambda s: s.lazy.__init__(s.frames),
    "index past the end": lambda s: s.lazy[9],
    "damaged frame": lambda s: np.asarray(s.broken),
    "mixed stacks": lambda s: stack([s.lazy, s.other]),
    "not a stack": lambda s: stack([s.lazy, s.frame]),
    "unfit out": lambda s: stack([s.lazy], out=s.out),
    "unfit frame": lambda s: s.deque.append(s.odd),
    "empty deque": lambda s: FrameDeque(2).stack(),
    "newer pickle": lambda s: _core.restore_stack(9, LazyFrames, s.kind, s.shared, True),
    "long window": lambda s: _core.restore_deque(1, FrameDeque, 2, True, s.kind, s.shared),
}


def leaks(call):
    """The changes of the subjects' reference counts, and the bytes that each call leaves."""
    subjects = Subjects()

    def measure(rounds):
        for _ in range(rounds):
            call(subjects)
        LazyFrames([subjects.frame])  # The last type of frame is cached.
        gc.collect()  # This also empties the interpreter's free lists.
        return subjects.reference_counts(), tracemalloc.get_traced_memory()[0]

    gc.freeze()  # So that no collection has to visit the whole heap.
    tracemalloc.start()
    try:
        (counts, size), (later_counts, later_size) = measure(ROUNDS), measure(ROUNDS)
    finally:
        tracemalloc.stop()
        gc.unfreeze()
    return np.subtract(later_counts, counts), (later_size - size) / ROUNDS


def assert_no_leak(call):
    references, nbytes = leaks(call)
    assert np.abs(references).max() < ROUNDS / 10
    assert nbytes < 16  # The smallest object is larger.


@pytest.mark.parametrize("name", SUCCEEDING)
def test_a_call_that_succeeds(name):
    assert_no_leak(SUCCEEDING[name])


@pytest.mark.parametrize("name", RAISING)
def test_a_call_that_raises(name):
    def call(subjects):
        try:
            RAISING[name](subjects)
        except (ValueError, TypeError, IndexError):
            return
        pytest.fail("it did not raise")

    assert_no_leak(call)


@pytest.mark.parametrize("leaked", [lambda s: s.shared[0], lambda s: FrameDeque(1)])
def test_a_leak_would_be_seen(leaked):
    kept = []
    with pytest.raises(AssertionError):
        assert_no_leak(lambda subjects: kept.append(leaked(subjects)))


@pytest.mark.parametrize(("base", "argument"), [(LazyFrames, [1]), (FrameDeque, 2)])
def test_a_subclass_in_a_cycle_is_collected(base, argument):
    instance = type("Subclass", (base,), {})(argument)
    instance.itself, reference = instance, weakref.ref(instance)
    del instance
    gc.collect()
    assert reference() is None
