import numpy as np

from fastframes import FrameDeque, LazyFrames


class JoinedFrames(LazyFrames):
    """The channel-last variant that the Baselines drop-in is built on."""

    _joins_last_axis = True


def numbered(number, shape=(12, 12)):
    """A compressible frame that differs for each number below 65,536."""
    return np.full(shape, number, np.uint16)


def slide(frames, k=4, compress=True):
    """Every stack of a deque that is reset to the first frame and then given the rest."""
    deque = FrameDeque(k, compress)
    deque.reset(frames[0])
    stacks = [deque.stack()]
    for frame in frames[1:]:
        deque.append(frame)
        stacks.append(deque.stack())
    return stacks


def dense_stacks(frames, k=4):
    """What `slide` stands for."""
    return np.asarray(frames)[np.maximum(np.arange(len(frames))[:, None] + np.arange(1 - k, 1), 0)]


def distinct_frames(stacks):
    return list({id(frame): frame for lazy in stacks for frame in lazy._shared_frames}.values())


def stored_bytes(stacks):
    return sum(len(frame.data) for frame in distinct_frames(stacks))
