"""What a careful user would write: each frame kept once, compressed alone by a well-known codec."""

from functools import partial

import blosc2
import cv2
import numpy as np
import zstandard

from .contender import Contender, Drawn


class PerFrame(Contender):
    """A subclass gives `encode(frame)` and `decode(block, out)`. The output arrays are reused."""

    def build(self, capacity):
        self._steps = [None] * capacity  # the blocks of `obs` and the next frame, action, reward
        self._added, self._window, self._outputs = 0, None, {}
        self._frame = self.recording.frames[0]

    def arguments(self, step):
        return step

    def add(self, obs, action, reward, next_obs, terminated, truncated):
        if not self.recording.stack:
            obs, next_obs = [obs], [next_obs]
        window = self._window or tuple(map(self.encode, obs))
        blocks = (*window, self.encode(next_obs[-1]))
        self._steps[self._added % len(self._steps)] = blocks, action, reward
        self._added += 1
        self._window = None if terminated or truncated else blocks[1:]

    def sample(self, size):
        depth = self.recording.stack or 1
        if size not in self._outputs:
            self._outputs[size] = np.empty((2, size, depth, *self._frame.shape), self._frame.dtype)
        obs, next_obs = self._outputs[size]
        drawn = self._rng.integers(min(self._added, len(self._steps)), size=size)
        blocks, actions, rewards = zip(*(self._steps[i] for i in drawn), strict=True)
        for row, (*window, newest) in enumerate(blocks):
            for block, out in zip(window, obs[row], strict=True):
                self.decode(block, out)
            next_obs[row, :-1] = obs[row, 1:]
            self.decode(newest, next_obs[row, -1])
        return Drawn(obs, np.array(actions), np.array(rewards), next_obs)

    def unpack(self, sample):
        return sample

    def pixel_bytes(self) -> int:
        """A channel-first frame counts as one tall grey image."""
        channels = self._frame.shape[-1] if self._frame.shape[-1] <= 4 else 1
        return channels * self._frame.itemsize


class Png(PerFrame):
    """OpenCV's defaults, which are its fastest. A float's four bytes go in as RGBA."""

    def encode(self, frame):
        width = frame.shape[-2] if frame.shape[-1] <= 4 else frame.shape[-1]
        image = np.ascontiguousarray(frame).view(np.uint8).reshape(-1, width, self.pixel_bytes())
        return cv2.imencode(".png", image)[1].tobytes()

    def decode(self, block, out):
        image = cv2.imdecode(np.frombuffer(block, np.uint8), cv2.IMREAD_UNCHANGED)
        out.reshape(-1).view(np.uint8)[:] = image.reshape(-1)


class Zstd(PerFrame):
    def build(self, capacity):
        super().build(capacity)
        self._compress = zstandard.ZstdCompressor(level=3).compress
        self._reader = zstandard.ZstdDecompressor().stream_reader

    def encode(self, frame):
        # A copy, since the block that comes back holds on to room for the worst case.
        return bytes(memoryview(self._compress(np.ascontiguousarray(frame))))

    def decode(self, block, out):
        self._reader(block).readinto(out)


class Blosc2(PerFrame):
    """Shuffling parts the channels, and `BYTEDELTA` takes each byte's left neighbour from it."""

    codec = blosc2.Codec.LZ4
    level = 5

    def encode(self, frame):
        return blosc2.compress2(
            np.ascontiguousarray(frame),
            codec=self.codec,
            clevel=self.level,
            typesize=self.pixel_bytes(),
            filters=[blosc2.Filter.SHUFFLE, blosc2.Filter.BYTEDELTA],
            filters_meta=[0, self.pixel_bytes()],
            nthreads=1,
        )

    def build(self, capacity):
        super().build(capacity)
        blosc2.set_nthreads(1)
        self.decode = blosc2.decompress  # `decompress2` would make a context for each call.


PER_FRAME = {
    "PNG": Png,
    "zstd-3": Zstd,
    "Blosc2 zstd": partial(Blosc2, codec=blosc2.Codec.ZSTD, level=2),
    "Blosc2 lz4": Blosc2,
}
