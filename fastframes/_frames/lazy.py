"""`LazyFrames` and the deque that makes them."""

from typing import Any, ClassVar

import numpy as np

from fastframes._frames import _core
from fastframes._frames.array_like import ArrayLike


class LazyFrames(_core.Stack, ArrayLike):
    """An immutable stack of shape `(k, *frame_shape)`, whose frames other stacks share.

    It acts like the array that it stands for: it can be indexed, used in arithmetic and given to
    NumPy or `torch.as_tensor`. Every read decodes into a new array, and nothing is cached. It is
    not an `ndarray`, so pass `np.asarray(obs)` to code that checks for one.

    Even `np.array(obs, copy=False)` decodes, but `shape`, `dtype` and the like do not. `obs += 1`
    makes `obs` an ordinary array, and like an array it cannot be hashed. A pickle keeps the frames
    compressed and holds each shared one once, and `copy.deepcopy` shares them.

    Args:
        frames: From 1 to 1,024 arrays or scalars of one shape and dtype. They are copied, unless a
            live stack from this constructor has a frame with the same bytes.
        compress: Whether to keep each frame compressed with LZ4.

    Raises:
        TypeError: A frame is not numeric or bool.
        ValueError: There are no frames or too many, their shapes or dtypes differ, or they take
            over 256 MiB or have over 30 dimensions.

    Example:
        >>> import numpy as np
        >>> from fastframes import LazyFrames
        >>> obs = LazyFrames([np.full((84, 84), shade, np.uint8) for shade in range(4)], True)
        >>> obs.shape, int(obs[-1].max())
        ((4, 84, 84), 3)
    """

    __module__ = "fastframes"
    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if self._joins_last_axis or type(first) is bool or not isinstance(first, int | np.integer):
            return self.__array__()[index]
        frame = self._frame(int(first))
        # An integer takes part in advanced indexing, so it has to stay in the index.
        return frame[None][(0, *rest)]


class FrameDeque(_core.Deque):
    """Holds the last `maxlen` frames, and hands them out as `LazyFrames`.

    Use it where there is no environment for `FrameStack` to wrap. Each frame is copied once, and
    shared by all the stacks that have it. A call that is refused changes nothing.

    To pad with zeros, reset it to a frame of zeros and then append the first frame. It can be
    pickled and copied, and any thread may read its stacks.

    Args:
        maxlen: The frames in a full stack, from 1 to 1,024.
        compress: Whether to compress a frame with LZ4 three steps after it has left the deque, if
            a stack still holds it.

    Raises:
        TypeError: `maxlen` is not an integer.
        ValueError: `maxlen` is out of range.

    Example:
        >>> from fastframes import FrameDeque
        >>> deque = FrameDeque(3)
        >>> deque.reset(7)
        >>> deque.append(8)
        >>> deque.stack().tolist()
        [7, 7, 8]
    """

    __module__ = "fastframes"
    __slots__ = ()

    _stack_type: ClassVar[type[LazyFrames]] = LazyFrames

    def __repr__(self) -> str:
        return f"{type(self).__name__}(maxlen={self._maxlen}, compress={self._compress})"
