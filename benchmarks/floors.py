"""What `sample` would cost with no decoding, and with no reading from memory either.

Each floor is the fastest of several ways, since it depends on the CPU whether stores that bypass
the cache, as fastframes makes for large batches, beat the C library's.
"""

from functools import partial

import numpy as np

from .feed import Source
from .ours import Ours
from .timing import Operation, Subject


class Uncompressed(Ours):
    """With `cached`, every row of a batch is the same transition."""

    cached = False

    def build(self, capacity):
        super().build(capacity, codec="none")

    def sampling(self, size):
        if not self.cached:
            return super().sampling(size)
        ids = np.full(size, self.buffer.ids[-1])
        return Operation(self.buffer.get, lambda: (ids,))


class Plain(Subject):
    """One NumPy call into a reused output, which holds `obs` and `next_obs`."""

    def __init__(self, source: Source, capacity: int, way: str):
        recording = source.open()
        self._shape, self._way = (recording.stack or 1, *recording.frames.shape[1:]), way
        held = capacity if way == "take" else recording.stack
        self._frames = recording.frames.take(np.arange(held), axis=0, mode="wrap")
        self._rng = np.random.default_rng(0)

    def fill(self):
        pass

    check = fill

    def sampling(self, size: int) -> Operation:
        out = np.ones((2, size, *self._shape), self._frames.dtype)
        if self._way == "fill":
            return Operation(out.view(np.uint8).fill, lambda: (1,))  # Some CPUs skip zeros.
        if self._way == "copyto":
            return Operation(np.copyto, lambda: (out, self._frames))
        depth = self._shape[0]
        window = np.arange(2)[:, None, None] + np.arange(depth)
        return Operation(
            partial(self._frames.take, axis=0, out=out, mode="clip"),
            lambda: (window + self._rng.integers(len(self._frames) - depth, size=(size, 1)),),
        )


FLOORS = {
    "only writing the output": {
        "memset": partial(Plain, way="fill"),
        "copies of one stack": partial(Plain, way="copyto"),
        'codec="none", one row repeated': partial(Uncompressed, cached=True),
    },
    "a gather of uncompressed frames": {
        "numpy.take": partial(Plain, way="take"),
        'codec="none"': Uncompressed,
    },
}
