"""`LazyFrames` and the deque that makes them."""

from typing import Any, ClassVar

import numpy as np

from fastframes._frames import _core
from fastframes._frames.array_like import ArrayLike


class LazyFrames(_core.Stack, ArrayLike):
    """`LazyFrames(frames, compress=False)`: an immutable stack of shape `(k, *frame_shape)`.

    It acts like the array that it stands for, but holds shared frames, which are LZ4-compressed
    with `compress=True`. Reading decodes them afresh and caches nothing.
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
    """`FrameDeque(maxlen, compress=True)`: the last `maxlen` frames.

    Each frame is copied once and shared by all the stacks that have it. With `compress`, it is
    compressed once it has left the deque, if a stack still holds it.
    """

    __module__ = "fastframes"
    __slots__ = ()

    _stack_type: ClassVar[type[LazyFrames]] = LazyFrames

    def __repr__(self) -> str:
        return f"{type(self).__name__}(maxlen={self._maxlen}, compress={self._compress})"
