"""From the draw to shifted, channels-first images: with a `Transform`, and from plain arrays."""

from functools import partial

import numpy as np

import fastframes

from .feed import Source
from .ours import Ours
from .timing import Operation, Subject

SHIFT = 4
_DEPTH_RANGE = 10  # metres, by which depth is divided


def _planes(frames: np.ndarray) -> np.ndarray:
    """A recording's frames, or a batch's stacks, as `(..., C, H, W)`."""
    return np.moveaxis(frames, -1, -3) if frames.shape[-1] == 3 else frames


class Transforming(Ours):
    def _transforms(self, form: str) -> dict:
        frame = _planes(self.recording.frames[0])
        options = {
            "shift": {"shift": SHIFT},
            "crop": {"crop": tuple(side * 9 // 10 for side in frame.shape[-2:])},
            "floats": {"shift": SHIFT, "dtype": "float32"},
        }[form]
        if form == "floats" and frame.dtype != np.uint8:
            options["std"] = _DEPTH_RANGE
        transform = fastframes.Transform(channels_first=True, **options)
        return {"obs": transform, "next_obs": transform}

    def transforming(self, size: int, form: str) -> Operation:
        return Operation(partial(self.sample, transform=self._transforms(form)), lambda: (size,))

    def check(self):
        super().check()
        batch = self.sample(4, transform=self._transforms("floats"))
        for result, stack in zip(batch.obs, _planes(self.buffer.get(batch.ids).obs), strict=True):
            scale = np.float32(255 if stack.dtype == np.uint8 else _DEPTH_RANGE)
            padded, (height, width) = _padded(stack) / scale, stack.shape[-2:]
            assert any(
                np.array_equal(result, padded[..., y : y + height, x : x + width])
                for y, x in np.ndindex(2 * SHIFT + 1, 2 * SHIFT + 1)
            ), "a row is no shift of its stack"


class Mixed(Ours):
    """Two buffers with half of the steps each."""

    def fill(self):
        super().fill()
        halves = np.array_split(self.buffer.ids, 2)
        sources = [fastframes.ReplayBuffer(len(ids), threads=self.threads) for ids in halves]
        for source, ids in zip(sources, halves, strict=True):
            source.extend(self.buffer.subset(ids))
        self.sample = fastframes.Mix(sources, [1, 1]).sample


def _padded(frames: np.ndarray) -> np.ndarray:
    return np.pad(frames, [(0, 0)] * (frames.ndim - 2) + [(SHIFT, SHIFT)] * 2, "edge")


class PaddedArrays(Subject):
    """Each frame is kept once, padded and with its channels first, and the output is reused.

    A stack is a slice of the frames, whatever the episodes are.
    """

    def __init__(self, source: Source, capacity: int):
        recording = source.open()
        frames = _planes(recording.frames)
        self._depth, self._shape = recording.stack or 1, frames.shape[1:]
        self._frames = _padded(frames).take(np.arange(capacity), axis=0, mode="wrap")
        self._scale = np.float32(1 / (255 if frames.dtype == np.uint8 else _DEPTH_RANGE))
        self._rng, self._outputs = np.random.default_rng(0), {}

    def fill(self):
        pass

    check = fill

    def shifting(self, size: int, way: str) -> Operation:
        frames, scale = self._frames, self._scale
        out = self._output(size, frames.dtype if way == "copy" else np.dtype(np.float32))
        if way == "PyTorch":
            import torch

            frames, out, scale = torch.from_numpy(frames), torch.from_numpy(out), float(scale)

        def cast_then_scale(window, row):
            row[...] = window
            row *= scale

        put = {
            "copy": lambda window, row: np.copyto(row, window),
            "cast, then scale": cast_then_scale,
            "multiply": lambda window, row: np.multiply(window, scale, out=row),
            "PyTorch": lambda window, row: row.copy_(window).mul_(scale),
        }[way]
        depth, (height, width), rows = self._depth, self._shape[-2:], [list(part) for part in out]

        def sample():
            starts = self._rng.integers(len(frames) - depth, size=size).tolist()
            corners = self._rng.integers(2 * SHIFT + 1, size=(2, size, 2)).tolist()
            for row, start in enumerate(starts):
                for after in 0, 1:
                    (y, x), first = corners[after][row], start + after
                    window = frames[first : first + depth, ..., y : y + height, x : x + width]
                    put(window, rows[after][row])

        return Operation(sample)

    def writing(self, size: int) -> Operation:
        # Not zeros, which some CPUs write without sending them to memory.
        return Operation(self._output(size, np.dtype(np.float32)).view(np.uint8).fill, lambda: (1,))

    def _output(self, size: int, dtype: np.dtype) -> np.ndarray:
        if (size, dtype) not in self._outputs:
            self._outputs[size, dtype] = np.ones((2, size, self._depth, *self._shape), dtype)
        return self._outputs[size, dtype]
