import collections
import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from fastframes import FrameDeque, LazyFrames, stack
from tests.frames.helpers import dense_stacks, numbered, slide
from tests.support import DTYPES, STRIDINGS, assert_same, noise


class DequeMachine(RuleBasedStateMachine):
    """A FrameDeque beside a `collections.deque`. No stack may ever change."""

    @initialize(maxlen=st.integers(1, 6), compress=st.booleans())
    def create(self, maxlen, compress):
        self.deque, self.model = FrameDeque(maxlen, compress), collections.deque(maxlen=maxlen)
        self.rng, self.kept = np.random.default_rng(0), []
        self.type = (30, 7), "uint8"

    def frame(self, flat):
        return np.ones(*self.type) if flat else noise(self.rng, *self.type)

    @rule(
        shape=st.sampled_from([(), (0,), (5,), (30, 7), (8, 8, 3)]),
        dtype=st.sampled_from(DTYPES),
        flat=st.booleans(),
    )
    def reset(self, shape, dtype, flat):
        self.type = shape, dtype
        frame = self.frame(flat)
        self.deque.reset(frame)
        self.model.extend([frame] * self.model.maxlen)

    @rule(flats=st.lists(st.booleans(), max_size=8), striding=st.sampled_from(sorted(STRIDINGS)))
    def append(self, flats, striding):
        for flat in flats:
            frame = STRIDINGS[striding](self.frame(flat))
            self.deque.append(frame)
            self.model.append(frame.copy())
            frame[...] = 0

    @precondition(lambda self: self.model)
    @rule()
    def keep(self):
        self.kept.append((self.deque.stack(), np.stack(self.model)))

    @precondition(lambda self: self.model)
    @rule()
    def refuse(self):
        with pytest.raises(ValueError, match="frame has shape"):
            self.deque.append(np.zeros((2, 2, 2, 2), self.type[1]))
        with pytest.raises(TypeError, match="numeric or bool"):
            self.deque.reset("text")

    @rule(how=st.sampled_from([copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]))
    def go_on_with_a_copy(self, how):
        original, self.deque = self.deque, how(self.deque)
        original.reset(0)

    @invariant()
    def agrees(self):
        assert len(self.deque) == len(self.model)
        current = [(self.deque.stack(), np.stack(self.model))] if self.model else []
        for lazy, dense in self.kept + current:
            assert (lazy.dtype, lazy.shape) == (dense.dtype, dense.shape)
            if dense.dtype.char == "g":  # NumPy's own copies need not keep its padding bytes.
                assert (lazy == dense).all()
            else:
                assert_same(lazy, dense)


TestDequeMachine = DequeMachine.TestCase
TestDequeMachine.settings = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, stateful_step_count=20
)


def test_reset_repeats_the_frame():
    deque = FrameDeque(3)
    deque.reset(7)
    assert type(deque.stack()) is LazyFrames
    assert deque.stack().tolist() == [7, 7, 7]


def test_without_a_reset_it_fills_up():
    deque, seen = FrameDeque(3), []
    for number in range(1, 5):
        deque.append(number)
        seen.append(deque.stack().tolist())
    assert seen == [[1], [1, 2], [1, 2, 3], [2, 3, 4]]


def test_an_environment_that_reuses_one_array():
    deque, frame, stacks = FrameDeque(3), np.zeros(1, int), []
    for number in (1, 2, 3):
        frame[0] = number
        deque.append(frame) if stacks else deque.reset(frame)
        stacks.append(deque.stack())
    assert [lazy.ravel().tolist() for lazy in stacks] == [[1, 1, 1], [1, 1, 2], [1, 2, 3]]


@pytest.mark.parametrize("game", ["Pong", "BeamRider"])
def test_atari_frames(atari_frames, game, frames_simd):
    frames = atari_frames(game)
    assert_same(stack(slide(frames)), dense_stacks(frames))


def test_an_empty_deque_has_no_stack():
    with pytest.raises(ValueError, match="empty: call reset or append first"):
        FrameDeque(4).stack()


@pytest.mark.parametrize("maxlen", [0, -1, 1025, 2**80, 2.0, "4", None])
def test_bad_maxlen(maxlen):
    with pytest.raises(ValueError if type(maxlen) is int else TypeError, match="maxlen must be"):
        FrameDeque(maxlen)


@pytest.mark.parametrize(
    ("method", "frame", "message"),
    [
        ("append", numbered(2, (12, 13)), r"shape \(12, 13\), but the first has \(12, 12\)"),
        ("append", np.zeros((12, 12), np.uint8), "dtype uint8, but the first has uint16"),
        ("reset", np.broadcast_to(np.uint8(0), 2**27 + 1), "2 frames .* limit is 256 MiB"),
    ],
)
def test_a_refused_frame_changes_nothing(method, frame, message):
    deque = FrameDeque(2)
    deque.reset(numbered(1))
    with pytest.raises(ValueError, match=message):
        getattr(deque, method)(frame)
    deque.append(numbered(3))
    assert_same(deque.stack(), np.stack([numbered(1), numbered(3)]))


def test_a_thread_reads_stacks_while_their_frames_are_compressed():
    deque = FrameDeque(4)
    deque.reset(numbered(0, (300, 300)))  # Large enough for decoding to release the GIL.

    def read(lazy, newest):
        expected = np.maximum(np.arange(newest - 3, newest + 1), 0)[:, None, None]
        return all((np.asarray(lazy) == expected).all() for _ in range(3))

    with ThreadPoolExecutor(3) as pool:
        reads = []
        for number in range(1, 300):
            deque.append(numbered(number, (300, 300)))
            reads.append(pool.submit(read, deque.stack(), number))
    assert all(future.result() for future in reads)
